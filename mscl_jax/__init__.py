"""Text classifiers that keep working on domains they never saw.

The public Python API is the names here, those of `mscl_jax.encoders`, and
`mscl_jax.estimator.TextClassifier`.
"""

from mscl_jax.api import Model, fit, load
from mscl_jax.config.root import Config
from mscl_jax.errors import UserError
from mscl_jax.objectives.base import Objective
from mscl_jax.types import Batch, Outputs, TaskSpec

__all__ = [
    "Batch",
    "Config",
    "Model",
    "Objective",
    "Outputs",
    "TaskSpec",
    "UserError",
    "fit",
    "load",
]
