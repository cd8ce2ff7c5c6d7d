"""What a user asks of a race."""

import dataclasses
import math
import re
from typing import Any

from mscl_jax.config.loading import configure
from mscl_jax.config.root import Config, flatten
from mscl_jax.core.errors import require, unknown
from mscl_jax.models.cards import METRIC_WORDS

_UNITS = {"s": 1, "m": 60, "h": 3600}
_DURATION = re.compile(r"(\d+(?:\.\d+)?) ?(s|m|h)(?:ec|in)? ?")
LEAST_SECONDS = 10
# A race chooses the other settings itself, and holds out rows in its own way.
_USERS_SECTIONS = ("seed", "data.", "cloze.")
_TAKEN = ("data.fold", "data.validation_domain", "data.validation_size")


def parse_budget(budget: str | float) -> float:
    """Seconds, from a number of them or from words such as 90s, 20m and 1h30m."""
    if isinstance(budget, str):
        require(
            bool(budget) and not _DURATION.sub("", text := budget.strip().lower()),
            f"Write the budget with its unit, as in 90s, 20m or 1h30m, and not as {budget!r}.",
        )
        budget = sum(float(count) * _UNITS[unit] for count, unit in _DURATION.findall(text))
    require(
        LEAST_SECONDS <= budget < math.inf, f"The budget must be {LEAST_SECONDS} seconds or more."
    )
    return float(budget)


@dataclasses.dataclass(frozen=True)
class RaceRequest:
    config: Config  # Names the data. Every built-in candidate starts from it.
    budget: float  # In seconds.
    metric: str = "auto"
    candidates: str = ""  # A sweep file, whose runs take the place of the built-in ones.
    max_prediction_ms: float = math.inf  # For each text, within a long file.
    keeps_validation_fraction: bool = False  # The user gave it, so the race does not lower it.

    @classmethod
    def of(cls, settings: dict[str, Any], *arguments: Any) -> "RaceRequest":
        """From the user's changes to the default config, and the fields that follow it."""
        request = cls(configure(Config(), settings), *arguments)
        is_given = "data.validation_fraction" in settings
        return dataclasses.replace(request, keeps_validation_fraction=is_given)

    @property
    def usual_metric(self) -> str:
        return "micro_f1" if self.config.data.multi_label else "macro_f1"

    def validate(self) -> None:
        self.config.data.validate()
        if self.metric not in ["auto", *METRIC_WORDS]:
            raise unknown("metric", self.metric, METRIC_WORDS)
        require(self.max_prediction_ms > 0, "The limit on prediction time must be above 0.")
        require(
            not self.config.data.has_no_labels,
            "A race needs labels. Without any, see mscl train --config=few_shot.",
        )
        usual = flatten(Config().to_json())
        for field, value in flatten(self.config.to_json()).items():
            require(
                value == usual[field]
                or (field.startswith(_USERS_SECTIONS) and not field.startswith(_TAKEN)),
                f"A race sets {field} itself. To try your own settings, give a file of candidates.",
            )
        self.config.validate()
