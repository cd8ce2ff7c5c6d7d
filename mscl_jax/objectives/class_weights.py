"""From `train.class_weights` to a weight for each class, in every cross-entropy."""

import math
import re
from collections.abc import Iterable, Mapping

import numpy as np

from mscl_jax.core.errors import UserError, require, unknown
from mscl_jax.core.task_spec import TaskSpec
from mscl_jax.data.labels import Label, count_names

_PAIR = re.compile(r"(.*?: *[-+.\deE]+ *|.+)(?:,|\Z)")  # A label may hold commas and colons.


def class_weights(setting: str, task: TaskSpec, labels: Iterable[Label]) -> np.ndarray:
    """Scaled to a mean of 1 over the training `labels`, so the other losses keep their share."""
    counter = count_names(labels)
    counts = np.array([counter[label] for label in task.labels])
    weights = 1 / np.maximum(counts, 1) if setting == "balanced" else _by_class(setting, task)
    return (weights * counts.sum() / (weights @ counts)).astype(np.float32)


def as_setting(weights: Mapping[str, float]) -> str:
    return ",".join(f"{label}:{weight}" for label, weight in weights.items())


def parse_weights(setting: str) -> dict[str, float]:
    weights = {}
    for pair in _PAIR.findall(setting):
        label, _, number = (part.strip() for part in pair.rpartition(":"))
        try:
            weight = float(number)
        except ValueError as error:
            raise UserError(
                f"train.class_weights is balanced, or pairs such as spam:5, not {pair!r}."
            ) from error
        require(0 < weight < math.inf, f"train.class_weights must be above 0, not {pair!r}.")
        weights[label] = weight
    return weights


def _by_class(setting: str, task: TaskSpec) -> np.ndarray:
    weights = parse_weights(setting)
    if strange := [label for label in weights if label not in task.labels]:
        raise unknown("label in train.class_weights", strange[0], task.labels)
    return np.array([weights.get(label, 1.0) for label in task.labels])
