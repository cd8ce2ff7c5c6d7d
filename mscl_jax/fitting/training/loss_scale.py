"""Dynamic loss scaling, which keeps small float16 gradients from rounding to zero."""

import jax
import jax.numpy as jnp
from flax import struct

_INITIAL_SCALE, _MIN_SCALE, _MAX_SCALE = 2.0**16, 1.0, 2.0**24
GROWTH_INTERVAL = 2000


class LossScale(struct.PyTreeNode):
    """Flax's `DynamicScale` takes the gradient itself, so it cannot span accumulation."""

    scale: jax.Array
    good_steps: jax.Array  # Since the scale last changed.
    overflows: jax.Array  # In a row.

    @classmethod
    def initial(cls) -> "LossScale":
        return cls(jnp.float32(_INITIAL_SCALE), jnp.int32(0), jnp.int32(0))

    def after(self, is_finite: jax.Array) -> "LossScale":
        good_steps = jnp.where(is_finite, (self.good_steps + 1) % GROWTH_INTERVAL, 0)
        factor = jnp.where(is_finite, jnp.where(good_steps == 0, 2, 1), 0.5)
        scale = jnp.clip(self.scale * factor, _MIN_SCALE, _MAX_SCALE)
        return LossScale(scale, good_steps, jnp.where(is_finite, 0, self.overflows + 1))
