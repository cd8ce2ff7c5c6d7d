"""The share of each label in a file, from the model's answers alone.

A label's mean probability rises with its share, by the gap between the probabilities of texts
that have it and of those that do not. But a new domain also moves that mean by itself, the more so
the less sure the model is. The held-out answers give the gap, and how far domains moved the mean.
"""

import dataclasses
from typing import Self

import numpy as np

from mscl_jax.models.estimating.beliefs import GRID, log_student, normalised
from mscl_jax.models.held_out import HeldOutAnswers
from mscl_jax.networks.tasks.base import Task

# What is believed before any domain is seen, in log-odds, and how many domains that counts for.
_OFFSET, _DRIFT, _BELIEF_WEIGHT = 0.4, 0.3, 2
_SKEW, _CHANCE_OF_SKEW = 2.5, 0.6  # A file may have shares like no source's.
_GAP_DOUBT, _FREEDOM = 0.2, 4
_LEVELLING_ROUNDS = 30


def _log_odds(shares: np.ndarray) -> np.ndarray:
    return np.log(shares) - np.log1p(-shares)


def _shares(marks: np.ndarray) -> np.ndarray:
    return (marks.sum(axis=0) + 0.5) / (len(marks) + 1)


def _sway(probabilities: np.ndarray) -> np.ndarray:
    """How fast each label's mean probability moves with its log-odds."""
    return (probabilities * (1 - probabilities)).mean(axis=0) + 1e-6


@dataclasses.dataclass(frozen=True)
class ShareGauge:
    """Each array has a value for each label."""

    shares: np.ndarray  # In the sources.
    when_absent: np.ndarray  # The mean probability of texts that lack the label,
    gaps: np.ndarray  # and how much higher it is for those that have it.
    counts: np.ndarray  # The rows behind that.
    offset: float = _OFFSET  # How far a domain moves a label's log-odds,
    drift: float = _DRIFT  # and those of its true share.

    @classmethod
    def of_marks(cls, probabilities: np.ndarray, marks: np.ndarray) -> Self:
        # One more row, as a calibrated model would have it, serves a label that no row has.
        counts = marks.sum(axis=0)
        usual = (probabilities**2).sum(axis=0) / (probabilities.sum(axis=0) + 1e-9)
        present = ((probabilities * marks).sum(axis=0) + usual) / (counts + 1)
        absent = (probabilities * (1 - marks)).sum(axis=0) / np.maximum(len(marks) - counts, 1)
        return cls(_shares(marks), absent, np.maximum(present - absent, 0), counts + 1)

    @classmethod
    def of(cls, task: Task, held_out: HeldOutAnswers) -> Self:
        probabilities = np.exp(held_out.log_probabilities.astype(float))
        marks = np.where(
            task.is_known(held_out.targets), task.marks(held_out.targets), probabilities
        )
        gauge, domains = cls.of_marks(probabilities, marks), held_out.large_domains().values()
        if (count := len(domains)) < 2:
            return gauge
        offsets, drifts = [], []
        for rows in domains:
            shares, sway = _shares(marks[rows]), _sway(probabilities[rows])
            errors = probabilities[rows].mean(axis=0) - gauge.when_absent - gauge.gaps * shares
            offsets.append((errors**2 - sway * gauge.gaps / len(rows)).sum() / (sway**2).sum())
            variance = gauge.shares * (1 - gauge.shares)
            moves = (_log_odds(shares) - _log_odds(gauge.shares)) ** 2 - 1 / len(rows) / variance
            drifts.append(np.average(moves, weights=variance))

        def spread(squares: list[float], believed: float) -> float:
            total = max(sum(squares), 0) + _BELIEF_WEIGHT * believed**2
            return float(np.sqrt(total / (count - 1 + _BELIEF_WEIGHT) * (1 + 1 / count)))

        return dataclasses.replace(
            gauge, offset=spread(offsets, _OFFSET), drift=spread(drifts, _DRIFT)
        )

    def beliefs(self, probabilities: np.ndarray, skew: float = _SKEW) -> np.ndarray:
        """[labels, grid]. `skew` is how far, in log-odds, a skewed file's shares may lie."""
        moves = _log_odds(GRID) - _log_odds(self.shares)[:, None]
        ways = (1 - _CHANCE_OF_SKEW, self.drift), (_CHANCE_OF_SKEW, max(skew, self.drift))
        prior = sum(chance / size * np.exp(-((moves / size) ** 2) / 2) for chance, size in ways)
        prior = prior / np.sqrt(GRID * (1 - GRID))  # The grid is not even in log-odds.

        sway, gaps = _sway(probabilities)[:, None], self.gaps[:, None]
        expected = self.when_absent[:, None] + gaps * GRID
        variance = (
            (self.offset * sway) ** 2
            + (_GAP_DOUBT * gaps * (1 - gaps) * (GRID - self.shares[:, None])) ** 2
            + sway * gaps / len(probabilities)
            + GRID**2 * gaps * (1 - gaps) / 2 / self.counts[:, None]
        )
        errors = probabilities.mean(axis=0)[:, None] - expected
        return normalised(np.log(prior + 1e-300) + log_student(errors, variance, _FREEDOM))


def mean_shares(task: Task, beliefs: np.ndarray) -> np.ndarray:
    means = beliefs @ GRID
    return means if task.is_multi_label else means / means.sum()


def levelled(task: Task, log_probabilities: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """With each label's logits moved so that its mean probability is its share."""
    logits, wanted = task.logits(log_probabilities), task.logits(np.log(shares))
    for _ in range(_LEVELLING_ROUNDS):
        means = np.exp(task.log_probabilities(logits)).mean(axis=0).clip(1e-12, 1 - 1e-12)
        logits = logits + (step := wanted - task.logits(np.log(means)))
        if abs(step).max() < 1e-2:
            break
    return task.log_probabilities(logits)
