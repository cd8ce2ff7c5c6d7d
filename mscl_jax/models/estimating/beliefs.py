"""A belief about a share: a probability for each point of a grid."""

from typing import TypedDict

import numpy as np

from mscl_jax.models.intervals import COVERAGE

# Even in the angle whose sine is the share's root, in which sampling blurs every share alike.
ANGLES = (np.arange(600) + 0.5) * (np.pi / 2 / 600)
GRID = np.sin(ANGLES) ** 2


class Range(TypedDict):
    mean: float
    low: float
    high: float


def angle(share: float) -> float:
    return float(np.arcsin(np.sqrt(np.clip(share, 0, 1))))


def normalised(log_weights: np.ndarray) -> np.ndarray:
    weights = np.exp(log_weights - log_weights.max(axis=-1, keepdims=True))
    return weights / weights.sum(axis=-1, keepdims=True)


def log_student(gaps: np.ndarray, variance: np.ndarray | float, freedom: float) -> np.ndarray:
    return -np.log(variance) / 2 - (freedom + 1) / 2 * np.log1p(gaps**2 / variance / freedom)


def after_counting(belief: np.ndarray, share: np.ndarray, count: np.ndarray) -> np.ndarray:
    """[beliefs, grid], once each share has been measured on as good as so many rows."""
    each = share[:, None] * np.log(GRID) + (1 - share[:, None]) * np.log1p(-GRID)
    return normalised(np.log(np.maximum(belief, 1e-300)) + count[:, None] * each)


def range_of(belief: np.ndarray, mean: float | None = None) -> Range:
    edges = np.sin(np.linspace(0, np.pi / 2, len(GRID) + 1)) ** 2
    levels = [(1 - COVERAGE) / 2, (1 + COVERAGE) / 2]
    low, high = np.interp(levels, np.append(0, belief.cumsum()), edges).tolist()
    mean = float(belief @ GRID if mean is None else mean)
    # A grid never reaches its ends, and a label may well be absent.
    low, high = (0.0 if low < 1e-3 else low), (1.0 if high > 1 - 1e-3 else high)
    return Range(mean=mean, low=min(low, mean), high=max(high, mean))
