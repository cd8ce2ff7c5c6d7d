"""How far a score that was measured on some rows may lie from that on all texts like them."""

from typing import Any, TypedDict

import numpy as np

from mscl_jax.data.labels import count_names, names_in, unknown_in
from mscl_jax.networks.tasks.base import Scores, Task

COVERAGE = 0.8  # Of every range that the package gives.
DEVIATIONS = 1.2816  # Of a normal distribution, on each side, to cover that much.
_RESAMPLES, _MOST_RESAMPLED = 100, 1000
_BY_RESAMPLING = ["macro_f1", "micro_f1", "positive_f1", "loss", "calibration_error"]

Interval = tuple[float, float]


class LabelScores(TypedDict):
    count: int  # Of the rows that have the label,
    predicted: int  # and of those that were given it.
    precision: float | None
    recall: float | None
    intervals: dict[str, Interval]


def wilson(share: Any, count: Any) -> tuple[Any, Any]:
    """The interval of a share of so many rows."""
    added = DEVIATIONS**2 / count
    middle = (share + added / 2) / (1 + added)
    reach = np.sqrt(added * share * (1 - share) + added**2 / 4) / (1 + added)
    return np.clip(middle - reach, 0, share), np.clip(middle + reach, share, 1)


def share_interval(share: float, count: float) -> Interval:
    low, high = wilson(share, count)
    return float(low), float(high)


def score_intervals(
    task: Task, labels: np.ndarray, log_probabilities: np.ndarray, scores: Scores
) -> dict[str, Interval]:
    count, rng = len(labels), np.random.default_rng(0)
    # A smaller resample is quicker, and strays further by a known factor.
    size = min(count, _MOST_RESAMPLED)
    draws = rng.integers(count, size=(_RESAMPLES, size))
    resampled: list[Any] = [task.score(labels[rows], log_probabilities[rows]) for rows in draws]
    found = {"accuracy": share_interval(scores["accuracy"], count)}
    for name in _BY_RESAMPLING:
        measured: Any = scores.get(name)
        if measured is None:
            continue
        values = [draw[name] for draw in resampled if draw[name] is not None]
        reaches = np.quantile(values, [(1 - COVERAGE) / 2, (1 + COVERAGE) / 2]) - np.median(values)
        # Rows without an error resample to no doubt at all.
        least = [measured] if name == "loss" else share_interval(measured, count)
        ends = np.clip([*(measured + reaches * np.sqrt(size / count)), *least], 0, None)
        found[name] = float(ends.min()), float(ends.max() if name == "loss" else min(ends.max(), 1))
    return found


def label_scores(
    task: Task, labels: np.ndarray, log_probabilities: np.ndarray
) -> dict[str, LabelScores]:
    """For the model's labels, and for any others that the rows have."""
    counts = count_names(labels)
    hits, predicted = dict.fromkeys([*task.labels, *sorted(counts)], 0), dict[str, int]()
    for row, column in zip(*np.nonzero(task.given(log_probabilities)), strict=True):
        if (name := task.labels[column]) not in unknown_in(labels[row]):
            predicted[name] = predicted.get(name, 0) + 1
            hits[name] += name in names_in(labels[row])

    def scores(name: str) -> LabelScores:
        sizes = {"precision": predicted.get(name, 0), "recall": counts[name]}
        shares = {score: hits[name] / size for score, size in sizes.items() if size}
        return LabelScores(
            count=sizes["recall"],
            predicted=sizes["precision"],
            precision=shares.get("precision"),
            recall=shares.get("recall"),
            intervals={score: share_interval(v, sizes[score]) for score, v in shares.items()},
        )

    return {name: scores(name) for name in hits}
