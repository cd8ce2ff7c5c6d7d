"""The root config: its validation, and its form as JSON."""

import dataclasses
import enum
import functools
import json
import math
from collections.abc import Sequence
from typing import Any

from flax import traverse_util

from mscl_jax.config.adapt import AdaptConfig, CfdConfig, CldfaConfig, ManMoeConfig
from mscl_jax.config.train import AveragingConfig, DistilConfig, SelectionMetric, TrainConfig
from mscl_jax.core import roles
from mscl_jax.core.errors import require
from mscl_jax.core.roles import Role, Trait
from mscl_jax.data.augmentation import AugmentConfig
from mscl_jax.data.config import DataConfig
from mscl_jax.data.sampling import Balance
from mscl_jax.encoders.config import CnnConfig, EncoderConfig, NgramConfig
from mscl_jax.encoders.wording import ClozeConfig, EntailmentConfig, Wording
from mscl_jax.networks.config import ModelConfig
from mscl_jax.objectives.alignment import CoralConfig, MmdConfig
from mscl_jax.objectives.base import Objective
from mscl_jax.objectives.centre import IntraConfig
from mscl_jax.objectives.code_hash import code_hash
from mscl_jax.objectives.domain_head import DomainConfig
from mscl_jax.objectives.invariance import GroupDroConfig, IrmConfig, VrexConfig
from mscl_jax.objectives.supcon import SclConfig


@dataclasses.dataclass(slots=True)
class Config:
    """Every setting of a run, in sections. docs/configuration.md lists the fields.

    Example:
        ```python
        config = Config(method="erm", seed=1)
        config.data.path, config.train.epochs = "reviews.csv", 3
        ```
    """

    method: str = roles.model(
        "scl_memory", Trait.OF_A_METHOD
    )  # A preset, or several joined with "+".
    seed: int = roles.replicate(0)
    data: DataConfig = roles.section(DataConfig)
    augment: AugmentConfig = roles.section(AugmentConfig)
    encoder: EncoderConfig = roles.section(EncoderConfig)
    cnn: CnnConfig = roles.section(CnnConfig)
    ngrams: NgramConfig = roles.section(NgramConfig)
    cloze: ClozeConfig = roles.section(ClozeConfig)
    entailment: EntailmentConfig = roles.section(EntailmentConfig)
    model: ModelConfig = roles.section(ModelConfig)
    train: TrainConfig = roles.section(TrainConfig)
    scl: SclConfig = roles.section(SclConfig, Trait.OF_A_METHOD)
    intra: IntraConfig = roles.section(IntraConfig, Trait.OF_A_METHOD)
    mmd: MmdConfig = roles.section(MmdConfig, Trait.OF_A_METHOD)
    domain: DomainConfig = roles.section(DomainConfig, Trait.OF_A_METHOD)
    coral: CoralConfig = roles.section(CoralConfig, Trait.OF_A_METHOD)
    irm: IrmConfig = roles.section(IrmConfig, Trait.OF_A_METHOD)
    vrex: VrexConfig = roles.section(VrexConfig, Trait.OF_A_METHOD)
    group_dro: GroupDroConfig = roles.section(GroupDroConfig, Trait.OF_A_METHOD)
    averaging: AveragingConfig = roles.section(AveragingConfig, Trait.OF_A_METHOD)
    adapt: AdaptConfig = roles.section(AdaptConfig, Trait.OF_A_METHOD)
    cfd: CfdConfig = roles.section(CfdConfig, Trait.OF_A_METHOD)
    man_moe: ManMoeConfig = roles.section(ManMoeConfig, Trait.OF_A_METHOD)
    cldfa: CldfaConfig = roles.section(CldfaConfig, Trait.OF_A_METHOD)
    # Your own, added to the method's.
    objectives: tuple[Objective, ...] = roles.model((), Trait.OF_A_METHOD)
    distil: DistilConfig = roles.section(DistilConfig)
    # The last parts of the names of the fields that were set, if only to their defaults.
    given: frozenset[str] = dataclasses.field(
        default=frozenset(), compare=False, repr=False, metadata={"marks": set()}
    )

    @property
    def selection_metric(self) -> str:
        if self.train.selection_metric != SelectionMetric.AUTO:
            return str(self.train.selection_metric)
        # Whole sets are seldom right, and with rare labels most often for a model that gives none.
        return "micro_f1" if self.data.multi_label else "accuracy"

    @property
    def wording(self) -> Wording | None:
        """The section with the words that its head starts from, if it does."""
        return getattr(self, self.model.head_class.wording, None)

    def label_words(self, labels: Sequence[str]) -> list[list[str]]:
        return self.wording.words_for(labels, bool(self.data.pair_column)) if self.wording else []

    def validate(self) -> None:
        """Call after any change: command-line overrides skip `__post_init__`."""
        _check_fields(self, prefix="")
        require(0 <= self.seed < 2**32, f"seed must be from 0 to 2**32 - 1, not {self.seed}.")
        require(
            isinstance(self.objectives, tuple | list)
            and all(isinstance(objective, Objective) for objective in self.objectives),
            "objectives must be a tuple of mscl_jax.Objective instances, such as (Mine(),).",
        )
        for section in _sections(self).values():
            getattr(section, "validate", lambda: None)()  # What one field's range cannot say.
        require(
            not (self.data.multi_label and Balance(self.train.balance).is_by_class),
            "train.balance by class needs one label for each text. Use train.class_weights.",
        )
        require(
            bool(self.train.epochs or self.train.max_steps or self.wording),
            "train.epochs must be above 0, not 0. Only model.head=cloze or entailment needs no "
            "training.",
        )
        if self.wording:
            self.wording.check_pairs(bool(self.data.pair_column))
        named = self.wording.parsed_words() if self.wording else {}
        require(
            not self.data.has_no_labels or (len(named) > 1 and not self.data.multi_label),
            "With data.label_column=none, set model.head=cloze and name two labels or more in "
            "cloze.words, or do so for entailment. Each text then gets one of them.",
        )

    def to_json(self) -> dict[str, Any]:
        sections = {name: dataclasses.asdict(value) for name, value in _sections(self).items()}
        objectives = [_objective_to_json(objective) for objective in self.objectives]
        return {"method": self.method, "seed": self.seed, **sections, "objectives": objectives}


@functools.cache
def fields_marked(*marks: Role | Trait) -> tuple[str, ...]:
    """The dotted names of the fields that have any of these roles and traits."""
    names = []
    for outer in dataclasses.fields(Config):
        inner = dataclasses.fields(outer.type) if dataclasses.is_dataclass(outer.type) else [outer]
        for field in inner:
            if {*marks} & (outer.metadata["marks"] | field.metadata["marks"]):
                names.append(outer.name if field is outer else f"{outer.name}.{field.name}")
    return tuple(names)


def flatten(config_json: dict[str, Any]) -> dict[str, Any]:
    """A config's JSON, keyed by dotted names as the flags are."""
    return traverse_util.flatten_dict(config_json, sep=".")


def is_of_an_objective(field: str) -> bool:
    return field.startswith("objectives.")


def objective_fields(objectives_json: list[dict[str, Any]]) -> dict[str, Any]:
    """The fields of a user's objectives, as `objectives.NAME.FIELD`."""
    return {
        f"objectives.{objective['name']}.{name}": value
        for objective in objectives_json
        for name, value in objective["settings"].items()
    }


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


def _check_fields(section: Any, prefix: str) -> None:
    """Their types, which a config file can get wrong, and their ranges."""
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
        if expected in {int, float}:
            words, holds = field.metadata["range"]
            require(holds(value), f"{name} must be {words}, not {value}.")
        if dataclasses.is_dataclass(value):
            _check_fields(value, f"{name}.")
