"""What may enter a race: a candidate, and those of a user's sweep file."""

import dataclasses
import enum
import functools
from typing import Any

from mscl_jax.config.methods import Fitting, resolve_method, sees_target_text
from mscl_jax.config.root import Config
from mscl_jax.core.errors import require
from mscl_jax.racing.request import RaceRequest
from mscl_jax.studies.sweeps import grid
from mscl_jax.studies.sweeps.records import describe, settings_of, varying

Settings = dict[str, Any]
Options = tuple[Settings, ...]


class Tier(enum.IntEnum):
    """In the order of their costs."""

    COUNTED = enum.auto()
    FROZEN = enum.auto()
    TUNED = enum.auto()


@dataclasses.dataclass(frozen=True)
class Candidate:
    name: str
    config: Config
    choices: tuple[Options, ...] = ()  # Cheap to try. Each is settled in turn, by the score.
    lengths: Options = ({},)  # The first that predicts fast enough is taken.
    follows: str = ""  # It enters only if that candidate is still in the race.
    scout: str = ""  # The small encoder whose score speaks for its languages.
    is_built_in: bool = False  # If so, the race sets its epochs and its precision.

    @property
    def variant_count(self) -> int:
        return 1 + sum(len(options) - 1 for options in self.choices)

    @functools.cached_property
    def tier(self) -> Tier:
        tiers = {Fitting.LINEAR: Tier.COUNTED, Fitting.STEPS: Tier.TUNED}
        return tiers.get(resolve_method(self.config).fitter, Tier.FROZEN)


def from_sweep(request: RaceRequest) -> list[Candidate]:
    """Each run of the file, on the race's data in place of its own."""
    data = {f"data.{k}": [v] for k, v in dataclasses.asdict(request.config.data).items()}
    if descriptions := request.config.entailment.descriptions:
        data["entailment.descriptions"] = [descriptions]
    configs = [run.config for run in grid.SweepRequest(request.candidates, data, {}).expand()]
    for config in configs:
        require(
            not sees_target_text(config.method, config.model.domain_choice),
            f"{config.method} reads the target's texts, which no candidate may. Remove it.",
        )
        require(
            not (config.train.init_from or config.distil.teacher),
            "A candidate cannot start from a trained model, which may have seen the left-out rows.",
        )
    settings = [settings_of(config.to_json()) for config in configs]
    fields = list(dict.fromkeys(["encoder.name", *varying(settings)]))
    names = [describe(chosen, fields) for chosen in settings]
    return [
        Candidate(name + f" ({at + 1})" * (names.count(name) > 1), config)
        for at, (name, config) in enumerate(zip(names, configs, strict=True))
    ]
