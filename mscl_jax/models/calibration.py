"""Temperature scaling (Guo et al. 2017)."""

import numpy as np

from mscl_jax.networks.tasks.base import Task

_TEMPERATURES = 0.05, 20.0


def fit_temperature(task: Task, log_probabilities: np.ndarray, targets: np.ndarray) -> float:
    from scipy import optimize

    def loss(log_temperature: float) -> float:
        tempered = task.tempered(log_probabilities.astype(np.float64), np.exp(log_temperature))
        return task.calibration_loss(tempered, targets)

    return float(np.exp(optimize.minimize_scalar(loss, bounds=np.log(_TEMPERATURES)).x))
