"""Adapts a model's answers to a new domain, from that domain's texts alone.

A new domain moves every text's logits by some offset, and has class shares of its own. Both move
the logits' mean, so they are estimated together.
"""

import dataclasses
import logging
from collections.abc import Iterable
from typing import TYPE_CHECKING, Self, TypedDict

import numpy as np

from mscl_jax.core.errors import require
from mscl_jax.data.texts import Text
from mscl_jax.models.estimating.estimates import describe_shares, estimate
from mscl_jax.models.held_out import ADDING_A_RECORD, HeldOutAnswers
from mscl_jax.models.predictor import Predicted, Predictor
from mscl_jax.networks.tasks.base import Task

if TYPE_CHECKING:
    from mscl_jax.models.stored import StoredModel

_logger = logging.getLogger(__name__)
MOST_LABELS, LEAST_TEXTS = 200, 50
_LEVELLING_ROUNDS, _SHIFT_ROUNDS = 200, 50
# Where the classes overlap, an offset and a change of shares look alike, and each estimate feeds
# the other. So only part of each is applied; these parts were chosen on left-out sources.
_OFFSET_PART, _SHARES_PART = 0.8, 0.5


class Profile(TypedDict):
    """A calibrated model's answers on source validation."""

    shares: list[float]  # Of the true classes.
    means: list[list[float]]  # For each true class, of the logits less their own mean.
    # What makes its mean answer equal those shares. Class weights, for one, tilt a model.
    levelling: list[float]


def _centred(log_probabilities: np.ndarray) -> np.ndarray:
    return log_probabilities - log_probabilities.mean(axis=-1, keepdims=True)


def profile_of(task: Task, log_probabilities: np.ndarray, targets: np.ndarray) -> Profile | None:
    if task.is_multi_label or len(task.labels) > MOST_LABELS:
        return None
    marks = np.eye(len(task.labels))[targets]
    counts = marks.sum(axis=0)
    means = marks.T @ _centred(log_probabilities) / np.maximum(counts, 1)[:, None]
    shares = (counts + 0.5) / (counts + 0.5).sum()
    levelling = np.zeros(len(shares))
    for _ in range(_LEVELLING_ROUNDS):
        answered = np.exp(task.log_probabilities(log_probabilities + levelling)).sum(axis=0)
        levelling += (step := np.log((counts + 0.5) / (answered + 0.5)))
        if abs(step).max() < 1e-4:
            break
    return {
        "shares": shares.round(9).tolist(),
        "means": means.round(4).tolist(),
        "levelling": levelling.round(4).tolist(),
    }


def estimate_shift(
    task: Task, profile: Profile, log_probabilities: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """What to add to the logits, and the class shares. This extends Saerens et al. 2002.

    The shares are estimated without the model's tilt, and its answers keep it.
    """
    logits, sources = _centred(log_probabilities.astype(float)), np.array(profile["shares"])
    mean, means, shares = logits.mean(axis=0), np.array(profile["means"]), sources
    # Between the classes here, as a share of the sources'. The first round only centres.
    gaps = 0.0
    for _ in range(_SHIFT_ROUNDS):
        odds = 1 + _SHARES_PART * (shares / sources - 1)
        shift = _OFFSET_PART * ((sources + gaps * (shares - sources)) @ means - mean) + np.log(odds)
        answers = np.exp(task.log_probabilities(logits + shift + profile["levelling"]))
        shares = answers.mean(axis=0)
        expected = means[answers.argmax(axis=1)]
        expected -= expected.mean(axis=0)
        gaps = np.clip(np.vdot(expected, logits) / max(np.vdot(expected, expected), 1e-9), 0, 1)
    return shift, shares


@dataclasses.dataclass(frozen=True)
class Adapting:
    """A `Predictor` that adapts to each set of texts that it is given."""

    inner: Predictor
    profile: Profile
    held_out: HeldOutAnswers | None = None
    shift: np.ndarray | None = None  # Once it has settled on one set.

    @classmethod
    def of(cls, model: "StoredModel") -> Self:
        model.task.require_single_label("Adapting", "Predict without it.")
        require(
            not model.task.thresholds,
            "A least precision was fitted without adapting, and would not hold with it. Use one.",
        )
        require(
            model.profile is not None,
            "This model has no record of its answers on labelled texts, which adapting needs. "
            f"{ADDING_A_RECORD}, for up to {MOST_LABELS} labels.",
        )
        assert model.profile
        return cls(model, model.profile, model.held_out)

    @property
    def task(self) -> Task:
        return self.inner.task

    def predict(self, texts: Iterable[Text], sets: Iterable[np.ndarray] = ()) -> Predicted:
        predicted = self.inner.predict(texts, sets := list(sets))
        return Predicted(self.adapted(predicted.log_probabilities, sets), predicted.features)

    def adapted(self, log_probabilities: np.ndarray, sets: list[np.ndarray]) -> np.ndarray:
        logits = log_probabilities.copy()
        for rows in sets or [np.arange(len(logits))]:
            logits[rows] += self._shift_for(logits[rows]) if self.shift is None else self.shift
        return self.task.log_probabilities(logits)

    def settled_on(self, chunks: Iterable[list[Text]]) -> Self:
        if self.shift is not None:
            return self
        inner = self.inner.settled_on(chunks)
        answers = [inner.predict(texts).log_probabilities for texts in chunks]
        shift = self._shift_for(np.concatenate(answers)) if answers else None
        return dataclasses.replace(self, inner=inner, shift=shift)

    def _shift_for(self, log_probabilities: np.ndarray) -> np.ndarray:
        if (count := len(log_probabilities)) < LEAST_TEXTS:
            _logger.warning("Not adapting to %d texts: that needs %d.", count, LEAST_TEXTS)
            return np.zeros(len(self.task.labels))
        shares = describe_shares(estimate(self.task, self.held_out, log_probabilities))
        _logger.info("Adapted to %d texts. Estimated shares: %s.", count, shares)
        return estimate_shift(self.task, self.profile, log_probabilities)[0]
