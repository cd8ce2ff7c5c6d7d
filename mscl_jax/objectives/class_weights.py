"""From `train.class_weights` to a weight for each class, in every cross-entropy."""

import math
from collections.abc import Iterable

import numpy as np

from mscl_jax.core.errors import UserError, require, unknown
from mscl_jax.core.task_spec import TaskSpec
from mscl_jax.data.labels import Label, count_names


def class_weights(setting: str, task: TaskSpec, labels: Iterable[Label]) -> np.ndarray:
    """Scaled to a mean of 1 over the training `labels`, so the other losses keep their share."""
    counter = count_names(labels)
    counts = np.array([counter[label] for label in task.labels])
    weights = 1 / np.maximum(counts, 1) if setting == "balanced" else _parse_weights(setting, task)
    return (weights * counts.sum() / (weights @ counts)).astype(np.float32)


def _parse_weights(setting: str, task: TaskSpec) -> np.ndarray:
    weights = dict.fromkeys(task.labels, 1.0)
    for pair in setting.split(","):
        label, _, number = (part.strip() for part in pair.rpartition(":"))
        try:
            weight = float(number)
        except ValueError as error:
            raise UserError(
                f"train.class_weights is balanced, or pairs such as spam:5, not {pair!r}."
            ) from error
        if label not in weights:
            raise unknown("label in train.class_weights", label, weights)
        require(0 < weight < math.inf, f"train.class_weights must be above 0, not {pair!r}.")
        weights[label] = weight
    return np.array(list(weights.values()))
