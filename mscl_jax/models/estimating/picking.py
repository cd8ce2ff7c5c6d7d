"""Which rows to label, and what their labels say of all the rows.

The rows are put into strata by how much a label would teach, and each stratum gets as many
labels. The strata follow from the model's answers, so the labels need no record of their draw.
"""

import numpy as np

from mscl_jax.networks.tasks.base import Task

_STRATA = 4
_PLAIN_PART, _DOUBT_PART, _RARITY_PART = 0.3, 0.45, 0.25
_ASSUMED_LABELS = 3  # In each stratum, the model's own variance counts as so many.


def strata_of(task: Task, log_probabilities: np.ndarray) -> np.ndarray:
    """A stratum is the smaller, the less sure its answers or the rarer its likely labels."""
    probabilities = np.exp(log_probabilities.astype(float))
    confidence = np.exp(task.log_chances(log_probabilities, task.given(log_probabilities)))
    doubt = np.sqrt((confidence * (1 - confidence)).clip(0)) + 1e-9
    rarity = probabilities @ (1 / (probabilities.mean(axis=0) + 0.01)) + 1e-9
    worth = _PLAIN_PART + _DOUBT_PART * doubt / doubt.mean() + _RARITY_PART * rarity / rarity.mean()
    # Equal answers share a stratum, whatever the order of the rows.
    values, at, counts = np.unique(worth.round(4), return_inverse=True, return_counts=True)
    totals = values * counts
    return ((totals.cumsum() - totals / 2) / totals.sum() * _STRATA).astype(int)[at]


def pick(
    task: Task, log_probabilities: np.ndarray, is_open: np.ndarray, count: int, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """So many of the open rows, in a random order, with the chance that each had to be drawn."""
    rng, rows = np.random.default_rng(seed), np.flatnonzero(is_open)
    strata = strata_of(task, log_probabilities)[rows]
    sizes, drawn = np.bincount(strata), np.zeros(strata.max() + 1)
    for place, stratum in enumerate(np.argsort(sizes)):
        drawn[stratum] = min(sizes[stratum], (count - drawn.sum()) / (len(sizes) - place))
    chances = drawn[strata] / sizes[strata]
    # Even steps through this order give each answer its share of each stratum.
    order = np.lexsort([rng.random(len(rows)), log_probabilities[rows].argmax(axis=1), strata])
    steps = (np.arange(count) + rng.random()) * (chances.sum() / count)
    at = order[chances[order].cumsum().searchsorted(steps, "right").clip(max=len(rows) - 1)]
    at = rng.permutation(at)
    return rows[at], chances[at]


def measured(
    strata: np.ndarray, expected: np.ndarray, rows: np.ndarray, observed: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each column's mean, and the number of random rows that would measure it as well.

    It is what the model expects of all the rows, corrected by its errors on the labelled ones,
    as in prediction-powered inference (Angelopoulos et al. 2023).
    """
    usual = expected.mean(axis=0)
    mean, variance, errors = usual.copy(), np.zeros(len(usual)), observed - expected[rows]
    for stratum in np.unique(strata):
        members, seen = expected[strata == stratum], errors[strata[rows] == stratum]
        weight, count = len(members) / len(strata), max(len(seen), 1)
        mean += weight * (error := seen.sum(axis=0) / count)
        assumed = _ASSUMED_LABELS * (members * (1 - members)).mean(axis=0)
        spread = (((seen - error) ** 2).sum(axis=0) + assumed) / (count - 1 + _ASSUMED_LABELS)
        variance += weight**2 * (1 - len(seen) / len(members)) * spread / count
    mean, more = mean.clip(0, 1), _ASSUMED_LABELS * _STRATA
    steady = (len(rows) * mean + more * usual) / (len(rows) + more)
    return mean, steady * (1 - steady) / np.maximum(variance, 1e-9)
