"""Text classifiers that keep working on domains they never saw.

The public Python API is the names here, those of `mscl_jax.encoders` and `mscl_jax.ops`, and
`mscl_jax.estimator.TextClassifier`.
"""

import importlib
from typing import TYPE_CHECKING, Any

from mscl_jax.core.errors import UserError
from mscl_jax.core.task_spec import TaskSpec

if TYPE_CHECKING:
    from mscl_jax.api import auto, fit, update
    from mscl_jax.config.root import Config
    from mscl_jax.core.types import Batch, Outputs
    from mscl_jax.model import Model, load
    from mscl_jax.networks.heads import Head
    from mscl_jax.objectives.base import Objective

__all__ = [
    "Batch",
    "Config",
    "Head",
    "Model",
    "Objective",
    "Outputs",
    "TaskSpec",
    "UserError",
    "auto",
    "fit",
    "load",
    "update",
]
# Each is imported on first use, so that an exported model is served without JAX.
_HOMES = {
    "api": ["auto", "fit", "update"],
    "networks.heads": ["Head"],
    "config.root": ["Config"],
    "encoders": ["encoders"],
    "ops": ["ops"],
    "model": ["Model", "load"],
    "objectives.base": ["Objective"],
    "core.types": ["Batch", "Outputs"],
}


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            module = importlib.import_module(f"{__name__}.{home}")
            return module if name == home else getattr(module, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
