"""What `results.json` holds."""

from typing import NotRequired, TypedDict

from mscl_jax.data.splits import SeenCounts, Splits
from mscl_jax.models.evaluation import DomainScores, OverallScores, score_all, score_domains
from mscl_jax.models.predictor import Predictor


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
    seen_texts: NotRequired[SeenCounts]  # Held-out rows that enter no score, as it had met them.
    seen_domains: NotRequired[list[str]]  # Targets that an ancestor or a teacher trained on.
    source_only: NotRequired["Results"]  # Of a run that adapts, before it did.
    previous: NotRequired[Scored]  # Of the model that `train.init_from` names, on the same rows.
    teacher_agreement: NotRequired[OverallScores]  # Of a student, on held-out translations.


def scored(predictor: Predictor, splits: Splits) -> Scored:
    return {
        "validation": score_all(predictor, splits.validation),
        "source_test": score_domains(predictor, splits.source_test),
        "targets": score_domains(predictor, splits.targets),
    }
