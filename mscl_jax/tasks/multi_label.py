"""Each text has any number of labels, each with a probability and a threshold of its own."""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from mscl_jax.data.examples import count_names, names_in, to_ids
from mscl_jax.errors import unknown
from mscl_jax.task_spec import TaskSpec
from mscl_jax.tasks.base import Scores, Task, calibration_error

if TYPE_CHECKING:
    import jax

    from mscl_jax.types import Array

_ENOUGH_POSITIVES = (
    30  # A rarer label's own threshold would fit chance, so it takes the common one.
)
_NEAREST_TO_CERTAINTY = -1e-30  # Of a log-probability whose opposite must stay finite.


@dataclasses.dataclass(frozen=True)
class MultiLabel(Task):
    is_multi_label = True

    @classmethod
    def of(cls, names: TaskSpec, positive_label: str = "") -> Self:
        if positive_label and positive_label not in names.labels:
            raise unknown("data.positive_label", positive_label, names.labels)
        return cls(names.labels, names.domains, positive_label or None)

    def encode(self, labels: Iterable[str]) -> np.ndarray:
        return _indicators(list(labels), self.labels)

    @staticmethod
    def row_losses(
        logits: "jax.Array", targets: "Array", class_weights: "Array | None"
    ) -> "jax.Array":
        import optax

        losses = optax.sigmoid_binary_cross_entropy(logits, targets.astype(logits.dtype))
        if class_weights is not None:
            losses *= 1 + targets * (class_weights - 1)
        return losses.sum(axis=-1)

    @staticmethod
    def log_probabilities(logits: Any) -> Any:
        return -logits.__array_namespace__().logaddexp(0, -logits)

    @staticmethod
    def logits(log_probabilities: Any) -> Any:
        return log_probabilities - _of_absence(log_probabilities)

    @staticmethod
    def entropies(log_probabilities: Any) -> Any:
        xp, sides = log_probabilities.__array_namespace__(), _of_absence(log_probabilities)
        return -(xp.exp(log_probabilities) * log_probabilities + xp.exp(sides) * sides).sum(axis=-1)

    @staticmethod
    def guess(logits: Any) -> Any:
        return logits > 0

    def with_fitted_thresholds(self, log_probabilities: np.ndarray, targets: np.ndarray) -> Self:
        logits = self.logits(log_probabilities.astype(np.float64))
        common = _best_cut(logits.ravel(), targets.ravel())
        cuts = [
            _best_cut(own, truth) if truth.sum() >= _ENOUGH_POSITIVES else common
            for own, truth in zip(logits.T, targets.T, strict=True)
        ]
        thresholds = np.exp(self.log_probabilities(np.array(cuts)))
        return dataclasses.replace(self, thresholds=tuple(thresholds.tolist()))

    def _given(self, log_probabilities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Which labels each row gets, and the probability that this very set is right."""
        is_given = log_probabilities >= np.log(self.thresholds or 0.5)
        return is_given, np.exp(_likelihoods(log_probabilities, is_given).sum(axis=1))

    def decide(
        self, log_probabilities: np.ndarray, threshold: float = 0.0
    ) -> tuple[list[list[str] | None], np.ndarray]:
        is_given, confidence = self._given(log_probabilities)
        answers = [
            [self.labels[at] for at in np.flatnonzero(row)] if sure >= threshold else None
            for row, sure in zip(is_given, confidence, strict=True)
        ]
        return answers, confidence

    def calibration_loss(self, log_probabilities: np.ndarray, targets: np.ndarray) -> float:
        # As if one more decision were wrong, or a set without errors would ask for certainty.
        doubt = 1 / (targets.size + 2)
        right, wrong = (_likelihoods(log_probabilities, t) for t in [targets, 1 - targets])
        return -float(((1 - doubt) * right + doubt * wrong).mean())

    def score(self, labels: np.ndarray, log_probabilities: np.ndarray) -> Scores:
        """A label that the model lacks is always missed.

        Macro-F1 averages over the labels that occur or are predicted.
        """
        names = [*self.labels, *sorted(count_names(labels).keys() - set(self.labels))]
        truth, known = _indicators(labels, names).astype(bool), len(self.labels)
        is_given, confidence = self._given(log_probabilities)
        is_given = np.pad(is_given, [(0, 0), (0, len(names) - known)])
        hits, sizes = (truth & is_given).sum(axis=0), truth.sum(axis=0) + is_given.sum(axis=0)
        f1, is_right = 2 * hits / np.maximum(sizes, 1), (truth == is_given).all(axis=1)
        positive = self.positive_label
        return {
            "n": len(labels),
            "accuracy": float(is_right.mean()),
            "micro_f1": float(2 * hits.sum() / max(sizes.sum(), 1)),
            "macro_f1": float(f1.sum() / max((sizes > 0).sum(), 1)),
            "positive_f1": float(f1[names.index(positive)]) if positive else None,
            "positive_label": positive,
            "loss": -float(_likelihoods(log_probabilities, truth[:, :known]).sum(axis=1).mean()),
            "calibration_error": calibration_error(confidence, is_right),
        }


def _indicators(labels: Sequence[str] | np.ndarray, names: Sequence[str]) -> np.ndarray:
    sets = [names_in(label) for label in labels]
    marks = np.zeros((len(sets), len(names)), np.int8)
    rows = np.arange(len(sets)).repeat([len(own) for own in sets])
    marks[rows, to_ids((name for own in sets for name in own), names)] = 1
    return marks


def _of_absence(log_probabilities: Any) -> Any:
    xp = log_probabilities.__array_namespace__()
    return xp.log(-xp.expm1(xp.minimum(log_probabilities, _NEAREST_TO_CERTAINTY)))


def _likelihoods(log_probabilities: np.ndarray, marks: np.ndarray) -> np.ndarray:
    return np.where(marks, log_probabilities, _of_absence(log_probabilities))


def _best_cut(logits: np.ndarray, truth: np.ndarray) -> float:
    """The logit with the best F1: midway between the last that is taken and the next."""
    order = np.argsort(-logits, kind="stable")
    ranked, hits = logits[order], truth[order].cumsum(dtype=np.int64)
    following = np.append(ranked[1:], ranked[-1] - 1)
    f1 = np.where(ranked > following, hits / (np.arange(1, len(hits) + 1) + hits[-1]), -1)
    return float((ranked + following)[f1.argmax()] / 2) if hits[-1] else 0.0
