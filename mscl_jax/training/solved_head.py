"""Fits a frozen encoder's linear head at once, as a logistic regression."""

import numpy as np

from mscl_jax.runtime import deadline
from mscl_jax.tasks.base import Task

Dense = dict[str, np.ndarray]
_MOST_ROUNDS = 200
_BIAS_DEVIATION = 10.0  # Of its prior, in logits: so wide that it only keeps the bias finite.


def solve_head(
    task: Task,
    vectors: np.ndarray,
    truth: np.ndarray,
    shares: np.ndarray,
    cost: float,
    start: Dense | None = None,
) -> Dense:
    """`truth` and the rows' `shares` are [texts, classes].

    Under the prior, the standardised vectors move each logit with a variance of `cost`, and a
    cloze's `start` adds its own scores with a factor near 1.
    """
    from scipy import optimize

    (_, size), classes = vectors.shape, len(task.labels)
    mean, scale = vectors.mean(axis=0), np.sqrt(cost / size) / np.maximum(vectors.std(axis=0), 1e-6)
    features = ((vectors - mean) * scale).astype(np.float32)
    words = np.zeros((size, classes)) if start is None else start["kernel"]
    scores = (vectors - mean) @ words

    def parts(values: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        bias, kernel = values[1 : 1 + classes], values[1 + classes :].reshape(size, classes)
        return 1 + values[0], bias * _BIAS_DEVIATION, kernel

    def loss(values: np.ndarray) -> tuple[float, np.ndarray]:
        deadline.check()
        factor, bias, kernel = parts(values)
        logits = factor * scores + features @ kernel.astype(np.float32) + bias
        present = task.log_probabilities(logits)
        # A label's absence has the log-probability of its presence, less its logit.
        fits = present - (1 - truth) * logits if task.is_multi_label else truth * present
        errors = shares * (np.exp(present) - truth)
        by_kernel = features.T @ errors.astype(np.float32)
        slopes = [
            [np.vdot(errors, scores)],
            errors.sum(axis=0) * _BIAS_DEVIATION,
            by_kernel.ravel(),
        ]
        return values @ values / 2 - np.vdot(shares, fits), values + np.concatenate(slopes)

    zeros, options = np.zeros(1 + classes + size * classes), {"maxiter": _MOST_ROUNDS, "ftol": 1e-7}
    factor, bias, kernel = parts(
        optimize.minimize(loss, zeros, jac=True, method="L-BFGS-B", options=options).x
    )
    kernel = factor * words + scale[:, None] * kernel
    return {"kernel": kernel.astype(np.float32), "bias": (bias - mean @ kernel).astype(np.float32)}
