"""What `results.json` holds."""

from typing import NotRequired, TypedDict

from mscl_jax.inference.evaluation import DomainScores, OverallScores


class Scored(TypedDict):
    validation: OverallScores
    source_test: dict[str, DomainScores]
    targets: dict[str, DomainScores]


class Results(Scored):
    selected_step: int
    total_steps: int
    train_size: int
    temperature: float
    saw_target_text: NotRequired[bool]
    source_only: NotRequired["Results"]  # Of a run that adapts, before it did.
    teacher_agreement: NotRequired[OverallScores]  # Of a student, on held-out translations.
