"""The interface of an objective."""

from collections.abc import Callable

import jax
import numpy as np
from flax import struct

from mscl_jax.core.errors import require
from mscl_jax.core.task_spec import TaskSpec
from mscl_jax.core.types import Batch, Metrics, Outputs, PyTree


class Objective(struct.PyTreeNode):
    """One term of the loss. Subclasses are frozen dataclasses whose fields are its settings.

    Fields are traced, so a new value needs no new compilation. Declare a field that sets a shape
    or picks a branch with `flax.struct.field(pytree_node=False)`. docs/architecture.md has an
    example.

    Attributes:
        weight: What its loss is multiplied by.
    """

    weight: float = 1.0

    @property
    def name(self) -> str:
        """Its key in checkpoints and logs; unique within a run."""
        return type(self).__name__

    @property
    def averaging_momentum(self) -> float:
        """Above 0, asks for `Outputs.averaged_features`, from a moving average of the model."""
        return 0.0

    @property
    def starts_at(self) -> float:
        """The share of the run at which it takes full effect. Adam and selection restart there."""
        return 0.0

    def check(self, task: TaskSpec, batch_size: int) -> None:
        """Raises a `UserError` if this objective cannot work on such batches."""

    def warn_about_data(self, train_size: int) -> None:
        """Called once, as training starts."""

    def validation_metrics(
        self, state: PyTree, encode_again: Callable[[np.ndarray], np.ndarray]
    ) -> dict[str, float]:
        """More to log. `encode_again` gives today's z for the texts at some `Batch.origins`."""
        return {}

    def init(self, key: jax.Array, task: TaskSpec, outputs: Outputs) -> tuple[PyTree, PyTree]:
        """Returns trained parameters and carried state. Only the shapes of `outputs` are set."""
        return None, None

    def __call__(
        self, params: PyTree, state: PyTree, outputs: Outputs, batch: Batch, progress: jax.Array
    ) -> tuple[jax.Array, PyTree, Metrics]:
        """Returns one microbatch's unweighted loss, the next state and scalar metrics.

        `progress` is the share of the run that is done. All three results must ignore rows where
        `batch.mask` is false, which may be every row.
        """
        raise NotImplementedError


def require_two_of_each_domain(user: str, task: TaskSpec, batch_size: int) -> None:
    task.require_several_domains(user)
    require(
        batch_size >= 2 * len(task.domains),
        f"{user} needs two texts from each of the {len(task.domains)} source domains in a "
        f"microbatch. Raise train.batch_size to {2 * len(task.domains)} or more; accumulation "
        "does not help.",
    )
