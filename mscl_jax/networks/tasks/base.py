"""The interface of a task, and the scores that it gives. Only a loss imports JAX."""

import abc
import dataclasses
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, NotRequired, Self, TypedDict

import numpy as np

from mscl_jax.core.task_spec import TaskSpec
from mscl_jax.data.labels import Label

if TYPE_CHECKING:
    import jax

    from mscl_jax.core.types import Array

_BINS = 15


class Tally(TypedDict):
    """What counting the right and the wrong answers gives. Shares are fractions."""

    accuracy: float
    macro_f1: float
    positive_f1: float | None


class Scores(Tally):
    n: int
    micro_f1: NotRequired[float]  # With several labels a text. Accuracy is then of whole sets.
    unknown_marks: NotRequired[int]  # Where the data does not say whether a label applies.
    positive_label: NotRequired[str | None]  # The first release did not store it.
    loss: float | None
    calibration_error: float | None
    coverage: NotRequired[float]  # With a threshold: the share of rows that are answered,
    covered_accuracy: NotRequired[float | None]  # and the accuracy on those.


def metric_of(scores: Tally, name: str) -> Any:
    """For a metric that the user names. None if it was not measured.

    With one label a text, micro-F1 is the accuracy.
    """
    return scores.get(name, scores["accuracy"] if name == "micro_f1" else None)


@dataclasses.dataclass(frozen=True)
class Task(TaskSpec, abc.ABC):
    """Its array functions take NumPy's, JAX's and a graph's arrays, with the classes last."""

    positive_label: str | None = None  # The class that `positive_f1` is about.
    # For each label, the least probability at which it is given. They change no traced function.
    # With one label a text, all but one are 0, and that label is given whenever it reaches its own.
    thresholds: tuple[float, ...] = dataclasses.field(default=(), compare=False)

    @abc.abstractmethod
    def encode(self, labels: Iterable[Label]) -> np.ndarray:
        """The targets that a loss takes."""

    @staticmethod
    @abc.abstractmethod
    def row_losses(
        logits: "jax.Array", targets: "Array", class_weights: "Array | None"
    ) -> "jax.Array": ...

    @staticmethod
    @abc.abstractmethod
    def log_probabilities(logits: Any) -> Any:
        """Of each class."""

    @staticmethod
    def logits(log_probabilities: Any) -> Any:
        """Some that would give these. Under a softmax, they are logits themselves."""
        return log_probabilities

    def tempered(self, log_probabilities: Any, temperature: float) -> Any:
        return self.log_probabilities(self.logits(log_probabilities) / temperature)

    def with_fitted_thresholds(self, log_probabilities: np.ndarray, targets: np.ndarray) -> Self:
        return dataclasses.replace(self, thresholds=())

    @staticmethod
    @abc.abstractmethod
    def entropies(log_probabilities: Any) -> Any: ...

    @staticmethod
    @abc.abstractmethod
    def guess(logits: Any) -> Any:
        """The likeliest targets."""

    @abc.abstractmethod
    def given(self, log_probabilities: np.ndarray) -> np.ndarray:
        """[texts, classes]: where a text is given the label."""

    @staticmethod
    @abc.abstractmethod
    def log_chances(log_probabilities: np.ndarray, marks: np.ndarray) -> np.ndarray:
        """For each text, of its having just the labels that are marked."""

    @abc.abstractmethod
    def decide(
        self, log_probabilities: np.ndarray, threshold: float = 0.0
    ) -> tuple[list[Any], np.ndarray]:
        """Each row's answer and its confidence. Below `threshold`, the answer is None."""

    @abc.abstractmethod
    def calibration_loss(self, log_probabilities: np.ndarray, targets: np.ndarray) -> float:
        """What fitting a temperature minimises."""

    @abc.abstractmethod
    def score(self, labels: np.ndarray, log_probabilities: np.ndarray) -> Scores: ...

    def marks(self, targets: np.ndarray) -> np.ndarray:
        """[texts, classes]: where a text has the label."""
        return targets > 0 if targets.ndim > 1 else targets[:, None] == np.arange(len(self.labels))

    def is_known(self, targets: np.ndarray) -> np.ndarray:
        """[texts, classes]: where the data says whether a text has the label."""
        return targets >= 0 if targets.ndim > 1 else np.ones((len(targets), len(self.labels)), bool)

    def commonest_logits(self, labels: np.ndarray) -> np.ndarray:
        """Those of a model that always gives the commonest of these labels, or of these sets."""
        names, counts = np.unique(labels, return_counts=True)
        (target,) = self.encode([names[counts.argmax()]])
        return 2.0 * (target > 0 if target.ndim else np.arange(len(self.labels)) == target) - 1

    def renamed(self, labels: tuple[str, ...]) -> Self:
        """With new names for its classes, in order."""
        positive = self.positive_label and labels[self.labels.index(self.positive_label)]
        return dataclasses.replace(self, labels=labels, positive_label=positive)


def calibration_error(confidence: np.ndarray, is_right: np.ndarray) -> float:
    """The mean gap between confidence and accuracy, over 15 bins of equal width."""
    bins = np.minimum(confidence * _BINS, _BINS - 1).astype(int)
    return float(abs(np.bincount(bins, confidence - is_right)).sum() / len(bins))
