"""The accuracy and the labels' shares in a file, from the model's answers and any labels."""

from typing import TypedDict

import numpy as np

from mscl_jax.data.labels import Label, count_names, names_in, unknown_in
from mscl_jax.models.estimating.accuracy import Expectation, accuracy_belief
from mscl_jax.models.estimating.beliefs import Range, after_counting, range_of
from mscl_jax.models.estimating.picking import measured, strata_of
from mscl_jax.models.estimating.shares import ShareGauge, mean_shares
from mscl_jax.models.held_out import HeldOutAnswers
from mscl_jax.models.intervals import share_interval
from mscl_jax.networks.tasks.base import Task

_MOST_DESCRIBED = 6


class FileEstimate(TypedDict):
    accuracy: Range
    shares: dict[str, Range]
    texts: int
    labelled: int


def estimate(
    task: Task,
    held_out: HeldOutAnswers | None,
    log_probabilities: np.ndarray,
    given: np.ndarray | None = None,
    labels: dict[int, Label] | None = None,
) -> FileEstimate:
    """`given` marks the answers, if they are not the model's own. `labels` are by row."""
    given = task.given(log_probabilities) if given is None else given
    if held_out:
        gauge = ShareGauge.of(task, held_out)
    else:  # Its own answers are all that is known, and are taken at their word.
        gauge = ShareGauge.of_marks(*[np.exp(log_probabilities.astype(float))] * 2)
    expected = Expectation.of(task, gauge, log_probabilities, given)
    of_shares = gauge.beliefs(np.exp(log_probabilities.astype(float)))
    beliefs = np.vstack([accuracy_belief(task, gauge, held_out, expected), of_shares])
    others: list[str] = []
    if labels:
        rows = np.array(list(labels))
        observed, others = _observed(task, given[rows], list(labels.values()))
        by_row = np.column_stack([expected.chances, expected.probabilities])
        by_row = np.pad(by_row, [(0, 0), (0, len(others))])
        observed = np.where(np.isnan(observed), by_row[rows], observed)
        counted = measured(strata_of(task, log_probabilities), by_row, rows, observed)
        beliefs = after_counting(
            np.pad(beliefs, [(0, len(others)), (0, 0)], constant_values=1), *counted
        )
    shares = zip([*task.labels, *others], beliefs[1:], mean_shares(task, beliefs[1:]), strict=True)
    return FileEstimate(
        accuracy=range_of(beliefs[0]),
        shares={name: range_of(belief, mean) for name, belief, mean in shares},
        texts=len(given),
        labelled=len(labels or ()),
    )


def estimate_from_sample(
    task: Task, given: np.ndarray, labels: np.ndarray, chances: np.ndarray
) -> FileEstimate:
    """Of the texts from which these were drawn, with those chances. Every row has its label."""
    observed, others = _observed(task, given, list(labels))
    weights = ~np.isnan(observed) / chances[:, None]
    ranges = []
    for values, counted in zip(np.nan_to_num(observed).T, weights.T, strict=True):
        if not (total := counted.sum()):
            ranges.append(Range(mean=0.5, low=0.0, high=1.0))
            continue
        mean = min(float(values @ counted / total), 1.0)
        low, high = share_interval(mean, total**2 / (counted @ counted))
        ranges.append(Range(mean=mean, low=low, high=high))
    shares = dict(zip([*task.labels, *others], ranges[1:], strict=True))
    return FileEstimate(accuracy=ranges[0], shares=shares, texts=len(given), labelled=len(given))


def _observed(task: Task, given: np.ndarray, labels: list[Label]) -> tuple[np.ndarray, list[str]]:
    """Whether each answer is right, and then each label's mark; and the labels that are new."""
    others = sorted(count_names(labels).keys() - set(task.labels))
    columns = {name: at for at, name in enumerate([*task.labels, *others])}
    marks = np.zeros((len(labels), len(columns)), np.float32)
    for row, label in enumerate(labels):
        marks[row, [columns[name] for name in names_in(label)]] = 1
        marks[row, [columns[name] for name in unknown_in(label) if name in columns]] = np.nan
    is_wrong = abs(marks - np.pad(given, [(0, 0), (0, len(others))])) > 0
    return np.column_stack([~is_wrong.any(axis=1), marks]), others


def describe_range(found: Range) -> str:
    return f"{found['mean']:.0%} ({found['low']:.0%} to {found['high']:.0%})"


def describe_shares(found: FileEstimate) -> str:
    largest = sorted(found["shares"].items(), key=lambda pair: -pair[1]["mean"])[:_MOST_DESCRIBED]
    return ", ".join(f"{name} {describe_range(share)}" for name, share in largest)
