"""Each text has exactly one label."""

import dataclasses
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from mscl_jax.core.errors import unknown
from mscl_jax.core.task_spec import TaskSpec
from mscl_jax.data.examples import to_ids
from mscl_jax.data.labels import Label
from mscl_jax.networks.tasks.base import Scores, Tally, Task, calibration_error

if TYPE_CHECKING:
    import jax

    from mscl_jax.core.types import Array


@dataclasses.dataclass(frozen=True)
class SingleLabel(Task):
    @classmethod
    def of(cls, names: TaskSpec, positive_label: str = "") -> Self:
        """Of two labels, the positive one is by default the later."""
        if positive_label and positive_label not in names.labels:
            raise unknown("data.positive_label", positive_label, names.labels)
        later = names.labels[1] if len(names.labels) == 2 else None
        return cls(names.labels, names.domains, positive_label or later)

    def encode(self, labels: Iterable[Label]) -> np.ndarray:
        return to_ids(map(str, labels), self.labels)

    @staticmethod
    def row_losses(
        logits: "jax.Array", targets: "Array", class_weights: "Array | None"
    ) -> "jax.Array":
        import optax

        if targets.ndim == logits.ndim:  # A teacher's probabilities.
            return optax.softmax_cross_entropy(
                logits, targets * (1 if class_weights is None else class_weights)
            )
        losses = optax.softmax_cross_entropy_with_integer_labels(logits, targets)
        return losses if class_weights is None else losses * class_weights[targets]

    @staticmethod
    def log_probabilities(logits: Any) -> Any:
        xp, shifted = logits.__array_namespace__(), logits - logits.max(axis=-1, keepdims=True)
        return shifted - xp.log(xp.exp(shifted).sum(axis=-1, keepdims=True))

    @staticmethod
    def entropies(log_probabilities: Any) -> Any:
        xp = log_probabilities.__array_namespace__()
        return -(xp.exp(log_probabilities) * log_probabilities).sum(axis=-1)

    @staticmethod
    def guess(logits: Any) -> Any:
        return logits.argmax(axis=-1)

    def _answers(self, log_probabilities: np.ndarray) -> np.ndarray:
        if not self.thresholds:
            return self.guess(log_probabilities)
        thresholds = np.array(self.thresholds)
        verdicts = np.where(np.exp(log_probabilities) >= thresholds, np.inf, -np.inf)
        return self.guess(np.where(thresholds > 0, verdicts, log_probabilities))

    def given(self, log_probabilities: np.ndarray) -> np.ndarray:
        return self.marks(self._answers(log_probabilities))

    @staticmethod
    def log_chances(log_probabilities: np.ndarray, marks: np.ndarray) -> np.ndarray:
        return log_probabilities[marks]

    def decide(
        self, log_probabilities: np.ndarray, threshold: float = 0.0
    ) -> tuple[list[str | None], np.ndarray]:
        answers = self._answers(log_probabilities)
        confidence = np.exp(log_probabilities[np.arange(len(answers)), answers])
        guesses = zip(answers, confidence >= threshold, strict=True)
        return [self.labels[guess] if is_sure else None for guess, is_sure in guesses], confidence

    def calibration_loss(self, log_probabilities: np.ndarray, targets: np.ndarray) -> float:
        # As if one more text were wrong, or a small set without errors would ask for certainty.
        count, classes = log_probabilities.shape
        doubt, right = 1 / (count + 2), log_probabilities[np.arange(count), targets]
        wrong = (log_probabilities.sum(axis=1) - right) / (classes - 1)
        return -float(((1 - doubt) * right + doubt * wrong).mean())

    def _named(self, labels: np.ndarray) -> tuple[list[str], np.ndarray]:
        names = [*self.labels, *sorted(set(labels) - set(self.labels))]
        return names, to_ids(labels, names)

    def tally(
        self, labels: np.ndarray, log_probabilities: np.ndarray, weights: np.ndarray | None = None
    ) -> Tally:
        """A label that the model lacks is always missed.

        Macro-F1 averages over the classes that these rows have. Giving another is an error for
        the row's own class, and would count twice if it also added an F1 of 0.
        """
        (names, truth), predicted = self._named(labels), self._answers(log_probabilities)
        each = np.ones(len(truth)) if weights is None else weights
        hits, actual, claimed = (
            np.bincount(ids, counted, len(names))
            for ids, counted in [
                (truth, each * (truth == predicted)),
                (truth, each),
                (predicted, each),
            ]
        )
        f1, positive = 2 * hits / np.maximum(actual + claimed, 1e-30), self.positive_label
        return {
            "accuracy": float(hits.sum() / actual.sum()),
            "macro_f1": float(f1[actual > 0].mean()),
            "positive_f1": float(f1[names.index(positive)]) if positive else None,
        }

    def score(self, labels: np.ndarray, log_probabilities: np.ndarray) -> Scores:
        truth, predicted = self._named(labels)[1], self._answers(log_probabilities)
        known = np.flatnonzero(truth < len(self.labels))
        return {
            "n": len(labels),
            **self.tally(labels, log_probabilities),
            "positive_label": self.positive_label,
            "loss": float(-log_probabilities[known, truth[known]].mean()) if len(known) else None,
            "calibration_error": calibration_error(
                np.exp(log_probabilities[np.arange(len(truth)), predicted]), truth == predicted
            ),
        }
