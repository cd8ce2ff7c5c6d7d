"""The settings of the methods that see unlabelled target text."""

import dataclasses

from mscl_jax.core import roles


@dataclasses.dataclass(slots=True)
class AdaptConfig:
    # A table with a text column; by default, the targets' training texts.
    unlabelled: str = roles.tuning("")
    # For cldfa: a table of translations, with columns source and target.
    parallel: str = roles.tuning("")
    epochs: int = roles.tuning(1, within=roles.POSITIVE)  # Of each stage after the source-only one.


@dataclasses.dataclass(slots=True)
class CfdConfig:
    rounds: int = roles.tuning(3, within=roles.POSITIVE)  # Each labels the target texts afresh.
    # Of the target texts, those that the last round labels.
    confident_share: float = roles.tuning(0.8, within=roles.UP_TO_ONE)
    distillation_weight: float = roles.tuning(1.0)


@dataclasses.dataclass(slots=True)
class ManMoeConfig:
    gate_weight: float = roles.tuning(0.01)


@dataclasses.dataclass(slots=True)
class CldfaConfig:
    temperature: float = roles.tuning(2.0, within=roles.POSITIVE)  # Softens the teacher's answers.
