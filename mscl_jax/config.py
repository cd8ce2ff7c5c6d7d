"""The root config: its validation, and its form as JSON."""

import dataclasses
import enum
import json
import math
from typing import Any

from flax import traverse_util

from mscl_jax.adapt_config import AdaptConfig, CfdConfig, CldfaConfig, ManMoeConfig
from mscl_jax.architectures.config import ModelConfig
from mscl_jax.data.augmentation import AugmentConfig
from mscl_jax.data.config import DataConfig
from mscl_jax.encoders.config import CnnConfig, EncoderConfig
from mscl_jax.errors import require
from mscl_jax.objectives.alignment import CoralConfig, MmdConfig
from mscl_jax.objectives.base import Objective
from mscl_jax.objectives.centre import IntraConfig
from mscl_jax.objectives.code_hash import code_hash
from mscl_jax.objectives.domain_head import DomainConfig
from mscl_jax.objectives.invariance import GroupDroConfig, IrmConfig, VrexConfig
from mscl_jax.objectives.supcon import SclConfig
from mscl_jax.train_config import AveragingConfig, TrainConfig


@dataclasses.dataclass(slots=True)
class Config:
    method: str = "scl_memory"  # A preset, or several joined with "+".
    seed: int = 0
    data: DataConfig = dataclasses.field(default_factory=DataConfig)
    augment: AugmentConfig = dataclasses.field(default_factory=AugmentConfig)
    encoder: EncoderConfig = dataclasses.field(default_factory=EncoderConfig)
    cnn: CnnConfig = dataclasses.field(default_factory=CnnConfig)
    model: ModelConfig = dataclasses.field(default_factory=ModelConfig)
    train: TrainConfig = dataclasses.field(default_factory=TrainConfig)
    scl: SclConfig = dataclasses.field(default_factory=SclConfig)
    intra: IntraConfig = dataclasses.field(default_factory=IntraConfig)
    mmd: MmdConfig = dataclasses.field(default_factory=MmdConfig)
    domain: DomainConfig = dataclasses.field(default_factory=DomainConfig)
    coral: CoralConfig = dataclasses.field(default_factory=CoralConfig)
    irm: IrmConfig = dataclasses.field(default_factory=IrmConfig)
    vrex: VrexConfig = dataclasses.field(default_factory=VrexConfig)
    group_dro: GroupDroConfig = dataclasses.field(default_factory=GroupDroConfig)
    averaging: AveragingConfig = dataclasses.field(default_factory=AveragingConfig)
    adapt: AdaptConfig = dataclasses.field(default_factory=AdaptConfig)
    cfd: CfdConfig = dataclasses.field(default_factory=CfdConfig)
    man_moe: ManMoeConfig = dataclasses.field(default_factory=ManMoeConfig)
    cldfa: CldfaConfig = dataclasses.field(default_factory=CldfaConfig)
    objectives: tuple[Objective, ...] = ()  # Your own, added to the method's.

    def validate(self) -> None:
        """Call after any change: command-line overrides skip `__post_init__`."""
        _check_types(self, prefix="")
        require(0 <= self.seed < 2**32, f"seed must be from 0 to 2**32 - 1, not {self.seed}.")
        require(
            isinstance(self.objectives, tuple | list)
            and all(isinstance(objective, Objective) for objective in self.objectives),
            "objectives must be a tuple of mscl_jax.Objective instances, such as (Mine(),).",
        )
        for section in _sections(self).values():
            section.validate()

    def to_json(self) -> dict[str, Any]:
        sections = {name: dataclasses.asdict(value) for name, value in _sections(self).items()}
        objectives = [_objective_to_json(objective) for objective in self.objectives]
        return {"method": self.method, "seed": self.seed, **sections, "objectives": objectives}


def flatten(config_json: dict[str, Any]) -> dict[str, Any]:
    """A config's JSON, keyed by dotted names as the flags are."""
    return traverse_util.flatten_dict(config_json, sep=".")


def _sections(config: Config) -> dict[str, Any]:
    values = {field.name: getattr(config, field.name) for field in dataclasses.fields(config)}
    return {name: value for name, value in values.items() if dataclasses.is_dataclass(value)}


def _objective_to_json(objective: Objective) -> dict[str, Any]:
    def plain(value: Any) -> Any:
        if hasattr(value, "tolist"):
            return value.tolist()
        # A function's repr holds its address, which would make every rerun look different.
        return getattr(value, "__qualname__", None) or repr(value)

    settings = json.loads(json.dumps(dataclasses.asdict(objective), default=plain))
    return {"name": objective.name, "settings": settings, "code": code_hash(objective)}


def _check_types(section: Any, prefix: str) -> None:
    """Catches what a config file can assign, and a flag cannot."""
    for field in dataclasses.fields(section):
        name, value, expected = prefix + field.name, getattr(section, field.name), field.type
        if not isinstance(expected, type):
            continue
        if issubclass(expected, enum.StrEnum):
            require(value in list(expected), f"{name} must be one of: {', '.join(expected)}.")
        elif expected is float:
            is_number = isinstance(value, int | float) and math.isfinite(value)
            require(is_number, f"{name} must be a finite number, not {value!r}.")
        else:
            require(isinstance(value, expected), f"{name} must be {expected.__name__}: {value!r}.")
        if dataclasses.is_dataclass(value):
            _check_types(value, f"{name}.")
