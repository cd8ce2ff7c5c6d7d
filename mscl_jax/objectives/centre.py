"""The intra-class loss: pulls z towards its class's running centre (after Wen et al. 2016)."""

import dataclasses

import jax
import jax.numpy as jnp

from mscl_jax.core import roles
from mscl_jax.core.task_spec import TaskSpec
from mscl_jax.core.types import Batch, Metrics, Outputs, PyTree
from mscl_jax.objectives.base import Objective
from mscl_jax.ops.reductions import l2_normalize, masked_mean


@dataclasses.dataclass(slots=True)
class IntraConfig:
    weight: float = roles.tuning(0.2)
    # Of the running centres, for each microbatch that holds the class.
    decay: float = roles.tuning(0.99, within=roles.BELOW_ONE)


class Centre(Objective):
    name = "centre"

    decay: float = 0.99

    def check(self, task: TaskSpec, batch_size: int) -> None:
        task.require_single_label("intra", "scl_memory pulls texts together by shared labels.")

    def init(self, key: jax.Array, task: TaskSpec, outputs: Outputs) -> tuple[None, jax.Array]:
        # A cosine ignores length, so averages that start from zero need no bias correction.
        return None, jnp.zeros((len(task.labels), outputs.features.shape[1]))

    def __call__(
        self, params: PyTree, state: PyTree, outputs: Outputs, batch: Batch, progress: jax.Array
    ) -> tuple[jax.Array, jax.Array, Metrics]:
        features, centres = outputs.features, state[batch.labels]
        cosines = (l2_normalize(features) * l2_normalize(centres)).sum(axis=-1)
        loss = masked_mean(1 - cosines, batch.mask & centres.any(axis=-1))

        members = jax.nn.one_hot(batch.labels, len(state), axis=0) * batch.mask
        counts = members.sum(axis=1, keepdims=True)
        means = members @ jax.lax.stop_gradient(features) / jnp.maximum(counts, 1)
        moved = self.decay * state + (1 - self.decay) * means
        return loss, jnp.where(counts > 0, moved, state), {}
