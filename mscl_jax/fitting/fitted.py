"""From a trainer to a selected and calibrated model."""

import dataclasses
from typing import Any, Generic, Self, TypeVar

import numpy as np

from mscl_jax.core.process import release_freed_memory
from mscl_jax.core.storage import Location
from mscl_jax.core.types import PyTree
from mscl_jax.data.examples import Examples
from mscl_jax.data.splits import Splits
from mscl_jax.fitting.results import Results
from mscl_jax.fitting.training.loop import run_steps
from mscl_jax.fitting.training.trainer import Trainer
from mscl_jax.models.bundle import Bundle
from mscl_jax.models.evaluation import OverallScores, Validated, score_domains, score_validation
from mscl_jax.models.held_out import HeldOutAnswers
from mscl_jax.models.stored import StoredModel
from mscl_jax.models.training_record import TrainingRecord

_UNMEASURED: Any = dict.fromkeys(
    ["accuracy", "macro_f1", "positive_f1", "loss", "calibration_error"]
)
_NO_SCORES: OverallScores = {"n": 0, "domains": {}} | _UNMEASURED
Model = TypeVar("Model", bound=StoredModel, covariant=True)


@dataclasses.dataclass(frozen=True)
class Fitted(Generic[Model]):
    bundle: Model
    selected_step: int
    total_steps: int
    validation: OverallScores  # Before calibration.
    teacher_agreement: OverallScores | None = None
    source_only: "Fitted[Any] | None" = None  # Of one that adapted, before it did.
    last_logged: dict[str, float] = dataclasses.field(default_factory=dict)

    @classmethod
    def calibrating(
        cls, bundle: Any, selected_step: int, total_steps: int, validated: Validated
    ) -> Self:
        validation = validated.scores.copy()
        task = dataclasses.replace(bundle.task, thresholds=tuple(validation.pop("thresholds", [])))
        fitted = {
            "temperature": validation.pop("temperature"),
            "profile": validation.pop("profile", None),
            "set_cuts": tuple(validation.pop("set_cuts", [])),
            "held_out": validated.answers,
        }
        calibrated = dataclasses.replace(bundle.with_task(task), **fitted)
        return cls(calibrated, selected_step, total_steps, validation)

    @classmethod
    def without_steps(cls, bundle: Any, validation: Examples) -> Self:
        """With no labels to validate on, it stays uncalibrated."""
        if not len(validation):
            return cls(bundle, 0, 0, _NO_SCORES)
        return cls.calibrating(bundle, 0, 0, score_validation(bundle, validation))

    def results(self, splits: Splits, learned: TrainingRecord, saw_target_text: bool) -> Results:
        results: Results = {
            "selected_step": self.selected_step,
            "total_steps": self.total_steps,
            "train_size": len(splits.train),
            "temperature": self.bundle.temperature,
            "validation": self.validation,
            "source_test": score_domains(self.bundle, splits.source_test),
            "targets": score_domains(self.bundle, splits.targets),
            "saw_target_text": saw_target_text,
        }
        if seen_domains := sorted(results["targets"].keys() & set(learned.domains)):
            results["seen_domains"] = seen_domains
        if self.source_only:
            results["source_only"] = self.source_only.results(splits, learned, False)
        if splits.seen_texts:
            results["seen_texts"] = splits.seen_texts
        if self.teacher_agreement:
            results["teacher_agreement"] = self.teacher_agreement
        return results


def fit_model(trainer: Trainer, validation: Examples, folder: Location | None) -> Fitted[Bundle]:
    """Trains or resumes in `folder`."""
    if not trainer.total_steps:
        return Fitted.without_steps(
            trainer.bundle(trainer.initial_state().final_params), validation
        )

    # A checkpoint has the scores of its validation, but not the answers.
    answers_by_loss: dict[float | None, HeldOutAnswers] = {}

    def validate(params: PyTree, states: PyTree) -> tuple[OverallScores, dict[str, float]]:
        current = trainer.bundle(params)

        def encode_again(origins: np.ndarray) -> np.ndarray:
            return current.predict(trainer.batches.texts_at(origins)).features

        measured: dict[str, float] = {}
        for objective in trainer.learner.objectives:
            metrics = objective.validation_metrics(states[objective.name], encode_again)
            measured |= {f"{objective.name}/{name}": value for name, value in metrics.items()}
        scores, answers = score_validation(current, validation)
        answers_by_loss[scores["loss"]] = answers
        return scores, measured

    params, progress, logged = run_steps(trainer, validate, folder)
    release_freed_memory()  # The optimizer's state, and the last checkpoint's buffers.
    bundle, scores = trainer.bundle(params), progress.selected_scores
    # SWAD's average was never validated in training, and a checkpoint need not hold a temperature.
    if scores and "temperature" in scores:
        answers = answers_by_loss.get(scores["loss"])
        validated = Validated(scores, answers or score_validation(bundle, validation).answers)
    else:
        validated = score_validation(bundle, validation)
    fitted: Fitted[Bundle] = Fitted.calibrating(
        bundle, progress.selected_step, trainer.total_steps, validated
    )
    return dataclasses.replace(fitted, last_logged=logged)
