"""The accuracy on a file from the model's answers alone, and how far that has erred before."""

import dataclasses
from typing import Self

import numpy as np

from mscl_jax.models.estimating.beliefs import ANGLES, GRID, angle, log_student, normalised
from mscl_jax.models.estimating.shares import ShareGauge, levelled, mean_shares
from mscl_jax.models.held_out import HeldOutAnswers
from mscl_jax.networks.tasks.base import Task

# What is believed of the error before any domain is seen, as an angle, and for how many domains.
_ERROR, _BELIEF_WEIGHT = 0.04, 3
# More error, as a share of how far the file's confidence is from the sources'.
_EXTRAPOLATION = 0.5
# A model's lean on a new domain looks like skewed shares, which would flatter the accuracy. So the
# estimate allows for little skew, and its range for more: that variance counts so many times.
_SKEW, _SKEW_DOUBT = 0.7, 4.0


@dataclasses.dataclass(frozen=True)
class Expectation:
    probabilities: np.ndarray  # [texts, labels], at the file's likely shares.
    chances: np.ndarray  # For each text, that its answer is right.
    doubt: float  # The variance of their mean, as an angle.

    @classmethod
    def of(
        cls, task: Task, gauge: ShareGauge, log_probabilities: np.ndarray, given: np.ndarray
    ) -> Self:
        log_probabilities = log_probabilities.astype(float)
        beliefs = gauge.beliefs(np.exp(log_probabilities), _SKEW)
        answers = levelled(task, log_probabilities, mean_shares(task, beliefs))
        chances, probabilities = np.exp(task.log_chances(answers, given)), np.exp(answers)
        # If a label's share is higher, the texts that are given it are right more often.
        moved = chances @ (given - probabilities) / len(given)
        slopes = moved / ((probabilities * (1 - probabilities)).mean(axis=0) + 1e-6)
        by_label = slopes**2 * (beliefs @ GRID**2 - (beliefs @ GRID) ** 2)
        # One label's gain is the others' loss, and must not be counted twice.
        by_shares = by_label.sum() * (1 if task.is_multi_label else 1 - 1 / len(task.labels))
        variance = _SKEW_DOUBT * by_shares + (chances * (1 - chances)).mean() / len(given)
        mean = chances.mean().clip(0.01, 0.99)
        return cls(probabilities, chances, float(variance / (4 * mean * (1 - mean))))


def accuracy_belief(
    task: Task, gauge: ShareGauge, held_out: HeldOutAnswers | None, expected: Expectation
) -> np.ndarray:
    """[grid]. The estimate is tried on each held-out domain, and its errors there set its range."""
    centre, errors, doubts, beyond = angle(expected.chances.mean()), [], [], 0.0
    if held_out:
        given = task.given(held_out.log_probabilities)
        is_wrong = (given != task.marks(held_out.targets)) & task.is_known(held_out.targets)
        is_right = ~is_wrong.any(axis=1)
        beyond = _EXTRAPOLATION * (centre - angle(is_right.mean()))
        for rows in held_out.large_domains().values():
            tried = Expectation.of(task, gauge, held_out.log_probabilities[rows], given[rows])
            errors.append(angle(is_right[rows].mean()) - angle(tried.chances.mean()))
            doubts.append(tried.doubt + _ERROR**2)
    freedom = len(errors) + _BELIEF_WEIGHT
    bias = sum(errors) / freedom
    surprise = (sum((np.array(errors) - bias) ** 2 / doubts) + _BELIEF_WEIGHT) / freedom
    variance = surprise * (expected.doubt + _ERROR**2) + beyond**2
    return normalised(log_student(ANGLES - centre - bias, variance, freedom))
