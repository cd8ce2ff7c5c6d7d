"""Fits a dense layer on fixed vectors at once, as a logistic regression."""

from typing import NamedTuple

import numpy as np

from mscl_jax.core import deadline
from mscl_jax.networks.tasks.base import Task

DenseWeights = dict[str, np.ndarray]  # A kernel and a bias.
_OPTIONS = {"maxiter": 200, "ftol": 1e-7}
_WIDE_BIAS_DEVIATION = 10.0  # So wide that it only keeps the bias finite.


class Prior(NamedTuple):
    """Standard deviations around a multiple of `start`, whose factor is near 1."""

    weights: np.ndarray  # For each feature, or one for all.
    bias: float
    start: DenseWeights
    keeps_sign: bool = False  # Of that factor.
    factor: float = 1.0


def solve(
    task: Task, vectors: np.ndarray, truth: np.ndarray, shares: np.ndarray, prior: Prior
) -> DenseWeights:
    """`truth` and the rows' `shares` are [texts, classes]."""
    from scipy import optimize

    (_, size), classes, mean = vectors.shape, len(task.labels), vectors.mean(axis=0)
    features = ((vectors - mean) * prior.weights).astype(np.float32)
    scores = vectors @ prior.start["kernel"].astype(float) + prior.start["bias"]

    def parts(values: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        bias, kernel = values[1 : 1 + classes], values[1 + classes :].reshape(size, classes)
        change = values[0] * prior.factor
        return np.exp(change) if prior.keeps_sign else 1 + change, bias * prior.bias, kernel

    def loss(values: np.ndarray) -> tuple[float, np.ndarray]:
        deadline.check()
        factor, bias, kernel = parts(values)
        logits = factor * scores + features @ kernel.astype(np.float32) + bias
        present = task.log_probabilities(logits)
        # A label's absence has the log-probability of its presence, less its logit.
        fits = present - (1 - truth) * logits if task.is_multi_label else truth * present
        errors = shares * (np.exp(present) - truth)
        by_factor = np.vdot(errors, scores) * prior.factor * (factor if prior.keeps_sign else 1)
        by_kernel = features.T @ errors.astype(np.float32)
        slopes = [by_factor], errors.sum(axis=0) * prior.bias, by_kernel.ravel()
        return values @ values / 2 - np.vdot(shares, fits), values + np.concatenate(slopes)

    zeros = np.zeros(1 + classes + size * classes)
    found = optimize.minimize(loss, zeros, jac=True, method="L-BFGS-B", options=_OPTIONS)
    factor, bias, change = parts(found.x)
    change = prior.weights[:, None] * change
    return {
        "kernel": (factor * prior.start["kernel"] + change).astype(np.float32),
        "bias": (factor * prior.start["bias"] + bias - mean @ change).astype(np.float32),
    }


def solve_head(
    task: Task,
    vectors: np.ndarray,
    truth: np.ndarray,
    shares: np.ndarray,
    cost: float,
    words: DenseWeights | None = None,
) -> DenseWeights:
    """Under its prior, the standardised vectors move each logit with a variance of `cost`."""
    size = vectors.shape[1]
    kernel = words["kernel"] if words else np.zeros((size, len(task.labels)))
    start = {"kernel": kernel, "bias": -vectors.mean(axis=0) @ kernel.astype(float)}
    deviations = np.sqrt(cost / size) / np.maximum(vectors.std(axis=0), 1e-6)
    return solve(task, vectors, truth, shares, Prior(deviations, _WIDE_BIAS_DEVIATION, start))
