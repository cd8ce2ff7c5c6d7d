"""From a trainer to a selected and calibrated model."""

import dataclasses
from typing import Any

from mscl_jax.data.examples import Examples
from mscl_jax.inference.bundle import Bundle
from mscl_jax.inference.evaluation import score_validation
from mscl_jax.storage import Place
from mscl_jax.training.drift import queue_drift
from mscl_jax.training.loop import fit
from mscl_jax.training.trainer import Trainer
from mscl_jax.types import PyTree


@dataclasses.dataclass(frozen=True)
class Fitted:
    bundle: Bundle
    selected_step: int
    total_steps: int
    validation: dict[str, Any]  # Before calibration.
    notes: dict[str, Any] = dataclasses.field(default_factory=dict)  # For `results.json`.

    @classmethod
    def calibrating(
        cls, bundle: Bundle, selected_step: int, total_steps: int, scores: dict[str, Any]
    ) -> "Fitted":
        """`scores` are those of `score_validation`."""
        calibrated = dataclasses.replace(bundle, temperature=scores["temperature"])
        validation = {name: value for name, value in scores.items() if name != "temperature"}
        return cls(calibrated, selected_step, total_steps, validation)


def fit_model(
    trainer: Trainer, validation: Examples, positive_label: str | None, folder: Place
) -> Fitted:
    """Trains or resumes in `folder`."""

    def bundle_of(params: PyTree) -> Bundle:
        model, tokenizer = trainer.learner.scoring_model, trainer.encoder.tokenizer
        return Bundle(model, params, tokenizer, positive_label)

    def validate(params: PyTree, states: PyTree) -> tuple[dict[str, Any], dict[str, float]]:
        current, is_tracked = bundle_of(params), trainer.config.scl.track_drift
        drift = queue_drift(states, trainer.batches, current) if is_tracked else {}
        return score_validation(current, validation), drift

    params, progress = fit(trainer, validate, folder)
    bundle, scores = bundle_of(params), progress.selected_scores
    # SWAD's average was never validated in training, and a checkpoint need not hold a temperature.
    if "temperature" not in scores:
        scores = score_validation(bundle, validation)
    return Fitted.calibrating(bundle, progress.selected_step, trainer.total_steps, scores)
