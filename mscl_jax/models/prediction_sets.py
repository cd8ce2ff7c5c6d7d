"""Conformal prediction: sets of labels that hold the truth as often as the user asks."""

import math
from collections.abc import Sequence

import numpy as np

from mscl_jax.core.errors import require
from mscl_jax.data.labels import names_in
from mscl_jax.models.held_out import ADDING_A_RECORD
from mscl_jax.networks.tasks.base import Task

# Cut i may miss (i + 1) steps' share of the texts, so they run from 99.5% coverage to 50%.
_STEP, _CUTS = 0.005, 100
_BELOW_ALL = -1e30  # JSON has no infinity.


def fit_cuts(task: Task, log_probabilities: np.ndarray, targets: np.ndarray) -> list[float]:
    """The least log-probability that gets a label into a set, for each coverage."""
    hardest = np.where(task.marks(targets), log_probabilities, 0).min(axis=1).astype(float)
    ranked = np.append(_BELOW_ALL, np.floor(np.sort(hardest) * 1e5) / 1e5)
    misses = _STEP * np.arange(1, _CUTS + 1) * len(ranked)
    return ranked[(misses + 1e-9).astype(int)].tolist()


def cut_for(cuts: Sequence[float], coverage: float) -> float:
    require(0 < coverage <= 1 - _STEP, f"The coverage must be above 0, and at most {1 - _STEP}.")
    require(
        bool(cuts),
        "This model has no record of its errors on labelled texts, which prediction sets need. "
        f"{ADDING_A_RECORD}.",
    )
    return cuts[min(math.floor((1 - coverage) / _STEP + 1e-9), len(cuts)) - 1]


def sets_of(task: Task, log_probabilities: np.ndarray, cut: float) -> list[list[str]]:
    """Likeliest first. A set always holds the model's own answer."""
    sets = []
    for row, answer in zip(log_probabilities, task.decide(log_probabilities)[0], strict=True):
        given = names_in(answer) if isinstance(answer, str) else answer
        ranked = np.argsort(-row, kind="stable")
        sets.append(
            [task.labels[at] for at in ranked if row[at] >= cut or task.labels[at] in given]
        )
    return sets
