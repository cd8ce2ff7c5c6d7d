"""Each text has any number of labels, each with a probability and a threshold of its own."""

import dataclasses
import itertools
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from mscl_jax.core.errors import unknown
from mscl_jax.core.task_spec import TaskSpec
from mscl_jax.data.examples import to_ids
from mscl_jax.data.labels import Label, count_names, names_in, unknown_in
from mscl_jax.networks.tasks.base import Scores, Task, calibration_error

if TYPE_CHECKING:
    import jax

    from mscl_jax.core.types import Array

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

    def encode(self, labels: Iterable[Label]) -> np.ndarray:
        """1 where a text has the label, 0 where it has not, and -1 where that is unknown."""
        return _indicators(list(labels), self.labels)

    @staticmethod
    def row_losses(
        logits: "jax.Array", targets: "Array", class_weights: "Array | None"
    ) -> "jax.Array":
        import optax

        losses = optax.sigmoid_binary_cross_entropy(logits, targets.astype(logits.dtype))
        if class_weights is not None:
            losses *= 1 + targets * (class_weights - 1)
        return (losses * (targets >= 0)).sum(axis=-1)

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
        common = _best_cut(logits[targets >= 0], targets[targets >= 0])
        cuts = [
            _best_cut(column[truth >= 0], truth[truth >= 0])
            if (truth > 0).sum() >= _ENOUGH_POSITIVES
            else common
            for column, truth in zip(logits.T, targets.T, strict=True)
        ]
        thresholds = np.exp(self.log_probabilities(np.array(cuts)))
        return dataclasses.replace(self, thresholds=tuple(thresholds.tolist()))

    def given(self, log_probabilities: np.ndarray) -> np.ndarray:
        return log_probabilities >= np.log(self.thresholds or 0.5)

    @staticmethod
    def log_chances(log_probabilities: np.ndarray, marks: np.ndarray) -> np.ndarray:
        return _likelihoods(log_probabilities, marks).sum(axis=1)

    def decide(
        self, log_probabilities: np.ndarray, threshold: float = 0.0
    ) -> tuple[list[list[str] | None], np.ndarray]:
        is_given = self.given(log_probabilities)
        confidence = np.exp(self.log_chances(log_probabilities, is_given))
        answers = [
            [self.labels[at] for at in np.flatnonzero(row)] if sure >= threshold else None
            for row, sure in zip(is_given, confidence, strict=True)
        ]
        return answers, confidence

    def calibration_loss(self, log_probabilities: np.ndarray, targets: np.ndarray) -> float:
        # As if one more decision were wrong, or a set without errors would ask for certainty.
        log_probabilities, targets = log_probabilities[targets >= 0], targets[targets >= 0]
        doubt = 1 / (targets.size + 2)
        right, wrong = (_likelihoods(log_probabilities, t) for t in [targets, 1 - targets])
        return -float(((1 - doubt) * right + doubt * wrong).mean())

    def score(self, labels: np.ndarray, log_probabilities: np.ndarray) -> Scores:
        """A label that the model lacks is always missed.

        Macro-F1 averages over the labels that these rows have. An unknown mark counts nowhere.
        """
        names = [*self.labels, *sorted(count_names(labels).keys() - set(self.labels))]
        marks, width = _indicators(labels, names), len(self.labels)
        truth, is_known, is_given = marks > 0, marks >= 0, self.given(log_probabilities)

        def likelihoods(answers: np.ndarray) -> np.ndarray:
            each = _likelihoods(log_probabilities, answers[:, :width])
            return np.where(is_known[:, :width], each, 0).sum(axis=1)

        is_given = np.pad(is_given, [(0, 0), (0, len(names) - width)]) & is_known
        hits, sizes = (truth & is_given).sum(axis=0), truth.sum(axis=0) + is_given.sum(axis=0)
        f1, is_right = 2 * hits / np.maximum(sizes, 1), (truth == is_given).all(axis=1)
        positive, is_present = self.positive_label, truth.any(axis=0)
        scores: Scores = {
            "n": len(labels),
            "accuracy": float(is_right.mean()),
            "micro_f1": float(2 * hits.sum() / max(sizes.sum(), 1)),
            "macro_f1": float(f1[is_present].sum() / max(is_present.sum(), 1)),
            "positive_f1": float(f1[names.index(positive)]) if positive else None,
            "positive_label": positive,
            "loss": -float(likelihoods(truth).mean()),
            "calibration_error": calibration_error(np.exp(likelihoods(is_given)), is_right),
        }
        if not is_known.all():
            scores["unknown_marks"] = int((~is_known).sum())
        return scores


def _indicators(labels: Sequence[Label] | np.ndarray, names: Sequence[str]) -> np.ndarray:
    marks, listed = np.zeros((len(labels), len(names)), np.int8), set(names)
    unknown = [[name for name in unknown_in(label) if name in listed] for label in labels]
    for mark, sets in [(1, list(map(names_in, labels))), (-1, unknown)]:
        rows = np.arange(len(sets)).repeat(list(map(len, sets)))
        marks[rows, to_ids(itertools.chain.from_iterable(sets), names)] = mark
    return marks


def _of_absence(log_probabilities: Any) -> Any:
    xp = log_probabilities.__array_namespace__()
    return xp.log(-xp.expm1(xp.minimum(log_probabilities, _NEAREST_TO_CERTAINTY)))


def _likelihoods(log_probabilities: np.ndarray, marks: np.ndarray) -> np.ndarray:
    return np.where(marks, log_probabilities, _of_absence(log_probabilities))


def _best_cut(logits: np.ndarray, truth: np.ndarray) -> float:
    """The logit with the best F1: midway between the last that is taken and the next."""
    if not truth.any():
        return 0.0
    order = np.argsort(-logits, kind="stable")
    ranked, hits = logits[order], truth[order].cumsum(dtype=np.int64)
    following = np.append(ranked[1:], ranked[-1] - 1)
    f1 = np.where(ranked > following, hits / (np.arange(1, len(hits) + 1) + hits[-1]), -1)
    return float((ranked + following)[f1.argmax()] / 2)
