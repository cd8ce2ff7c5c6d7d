"""Classification scores, as fractions."""

from typing import Any

import numpy as np

from mscl_jax.data.examples import to_ids
from mscl_jax.errors import unknown
from mscl_jax.inference.calibration import calibration_error
from mscl_jax.types import TaskSpec


def choose_positive_label(task: TaskSpec, requested: str) -> str | None:
    """The class that `positive_f1` is about. Of two labels, the default is the later one."""
    if requested and requested not in task.labels:
        raise unknown("data.positive_label", requested, task.labels)
    return requested or (task.labels[1] if len(task.labels) == 2 else None)


def score(
    labels: np.ndarray, log_probabilities: np.ndarray, task: TaskSpec, positive_label: str | None
) -> dict[str, Any]:
    """Scores predictions against label names. A label that the model lacks is always missed.

    Macro-F1 averages over the classes that occur or are predicted, as in scikit-learn.
    """
    names = [*task.labels, *sorted(set(labels) - set(task.labels))]
    truth, predicted = to_ids(labels, names), log_probabilities.argmax(axis=1)
    hits, actual, claimed = (
        np.bincount(ids, minlength=len(names))
        for ids in (truth[truth == predicted], truth, predicted)
    )
    f1 = 2 * hits / np.maximum(actual + claimed, 1)
    known = np.flatnonzero(truth < len(task.labels))
    return {
        "n": len(labels),
        "accuracy": float(hits.sum() / len(labels)),
        "macro_f1": float(f1[actual + claimed > 0].mean()),
        "positive_f1": float(f1[names.index(positive_label)]) if positive_label else None,
        "positive_label": positive_label,
        "loss": float(-log_probabilities[known, truth[known]].mean()) if len(known) else None,
        "calibration_error": calibration_error(
            np.exp(log_probabilities.max(axis=1)), truth == predicted
        ),
    }
