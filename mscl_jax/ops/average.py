"""A running average of weights."""

import jax
import jax.numpy as jnp
import optax
from flax import struct

from mscl_jax.core.types import PyTree


class Average(struct.PyTreeNode):
    mean: PyTree
    weight: jax.Array  # The sum of what has entered the mean, so no start-up bias is left.

    def including(self, params: PyTree, decay: float) -> "Average":
        """With a `decay` of 1, the plain mean."""
        weight = decay * self.weight + 1
        return Average(optax.incremental_update(params, self.mean, 1 / weight), weight)

    def restarted(self, params: PyTree) -> "Average":
        """Copies them, since a step cannot be given one buffer to overwrite twice."""
        return Average(jax.tree.map(jnp.copy, params), jnp.ones_like(self.weight))
