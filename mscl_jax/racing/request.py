"""What a user asks of a race."""

import dataclasses
import math
import os
import re
from collections.abc import Mapping
from typing import Any

from mscl_jax.config.loading import configure
from mscl_jax.config.root import Config, flatten
from mscl_jax.core.errors import UserError, require, unknown
from mscl_jax.encoders.wording import EntailmentConfig
from mscl_jax.models.cards import METRIC_WORDS
from mscl_jax.reading.descriptions import read_descriptions

_UNITS = {"s": 1, "m": 60, "h": 3600}
_DURATION = re.compile(r"(\d+(?:\.\d+)?) ?(s|m|h)(?:ec|in)? ?")
_SIZE = re.compile(r"(\d+(?:\.\d+)?) ?([mgt])(i?)b?")
LEAST_SECONDS, _LEAST_BYTES = 10, 1e9
# A race chooses the other settings itself, and holds out rows in its own way.
_USERS_SECTIONS = ("seed", "data.", "cloze.", "entailment.")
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


def parse_memory(size: str | float | None) -> float | None:
    """Bytes, from a number of them or from words such as 6GB and 1500MB."""
    if isinstance(size, str):
        found = _SIZE.fullmatch(size.strip().lower())
        if not found:
            raise UserError(f"Write the memory with its unit, as in 6GB, and not as {size!r}.")
        size = float(found[1]) * (1024 if found[3] else 1000) ** (2 + "mgt".index(found[2]))
    require(size is None or size >= _LEAST_BYTES, "A race needs 1GB of memory or more.")
    return size


def describing(source: str | os.PathLike[str] | Mapping[str, str] | None) -> dict[str, str]:
    """The setting that holds those descriptions of the labels, if there are any."""
    if not source:
        return {}
    return {"entailment.descriptions": EntailmentConfig.of(read_descriptions(source)).descriptions}


@dataclasses.dataclass(frozen=True)
class RaceRequest:
    config: Config  # Names the data. Every built-in candidate starts from it.
    budget: float  # In seconds.
    metric: str = "auto"
    candidates: str = ""  # A sweep file, whose runs take the place of the built-in ones.
    max_prediction_ms: float = math.inf  # For each text, within a long file.
    max_memory: float | None = None  # In bytes. By default, what is free.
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
        self.config.entailment.check_pairs(bool(self.config.data.pair_column))
