"""Aligns the source domains' distributions of z, by MMD or by their first two moments."""

import dataclasses

import jax

from mscl_jax.core import roles
from mscl_jax.core.errors import require
from mscl_jax.core.task_spec import TaskSpec
from mscl_jax.core.types import Batch, Metrics, Outputs, PyTree
from mscl_jax.objectives.base import Objective, require_two_of_each_domain
from mscl_jax.ops.discrepancy import mean_pairwise_coral, mean_pairwise_mmd


@dataclasses.dataclass(slots=True)
class MmdConfig:
    weight: float = roles.tuning(0.2)


@dataclasses.dataclass(slots=True)
class CoralConfig:
    weight: float = roles.tuning(1.0)


class Mmd(Objective):
    name = "mmd"

    def check(self, task: TaskSpec, batch_size: int) -> None:
        task.require_several_domains("mmd")
        require(
            batch_size >= 4,
            f"mmd compares two texts from each of two domains, and a microbatch has {batch_size}. "
            "Raise train.batch_size to 4 or more; accumulation does not help.",
        )

    def __call__(
        self, params: PyTree, state: PyTree, outputs: Outputs, batch: Batch, progress: jax.Array
    ) -> tuple[jax.Array, PyTree, Metrics]:
        return mean_pairwise_mmd(outputs.features, batch.domains, batch.mask), state, {}


class Coral(Objective):
    name = "coral"

    def check(self, task: TaskSpec, batch_size: int) -> None:
        require_two_of_each_domain("coral", task, batch_size)

    def __call__(
        self, params: PyTree, state: PyTree, outputs: Outputs, batch: Batch, progress: jax.Array
    ) -> tuple[jax.Array, PyTree, Metrics]:
        return mean_pairwise_coral(outputs.features, batch.domains, batch.mask), state, {}
