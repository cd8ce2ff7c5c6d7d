"""Adam with gradient clipping, warm-up, linear decay and lower rates for deeper layers."""

import jax
import jax.numpy as jnp
import optax
from flax import struct

from mscl_jax.train_config import TrainConfig
from mscl_jax.types import PyTree


class Adam(struct.PyTreeNode):
    """An Optax transformation whose schedule is traced, so a new one needs no new compilation."""

    peak_rate: float
    first_step: int  # Of the schedule, which follows any probing.
    warmup_steps: int
    total_steps: int
    layer_decay: float | None
    restarts: tuple[int, ...]  # Steps at which the gradients change so much that moments mislead.
    linear_decay: bool = struct.field(pytree_node=False)
    clip_norm: float = struct.field(pytree_node=False)

    @classmethod
    def of(cls, config: TrainConfig, total_steps: int, restarts: tuple[int, ...] = ()) -> "Adam":
        probe_steps = int(config.probe_fraction * total_steps)
        warmup_steps = config.warmup_steps
        if config.shorten_warmup:
            warmup_steps = min(warmup_steps, (total_steps - probe_steps) // 10)
        return cls(
            peak_rate=float(config.learning_rate),
            first_step=probe_steps,
            warmup_steps=warmup_steps,
            total_steps=total_steps,
            layer_decay=float(config.layer_decay) if config.layer_decay < 1 else None,
            restarts=tuple(step for step in (probe_steps, *restarts) if step),
            linear_decay=config.linear_decay,
            clip_norm=config.clip_norm,
        )

    def at_constant(self, rate: float) -> "Adam":
        return self.replace(peak_rate=float(rate), warmup_steps=0, linear_decay=False)

    def rate(self, step: jax.typing.ArrayLike) -> jax.Array:
        warmup, total = self.warmup_steps, self.total_steps - self.first_step
        step = jnp.maximum(step - self.first_step, 0)
        # Counting from 1 keeps the first and the last update from being wasted at rate 0.
        rising = (step + 1) / jnp.maximum(warmup, 1)
        falling = (total - step) / jnp.maximum(total - warmup, 1) if self.linear_decay else 1.0
        return self.peak_rate * jnp.minimum(jnp.minimum(rising, falling), 1.0)

    def init(self, params: PyTree) -> optax.OptState:
        return self._chain().init(params)

    def update(
        self, gradients: PyTree, state: PyTree, step: jax.Array, depths: PyTree
    ) -> tuple[PyTree, optax.OptState]:
        """`depths` counts, for each parameter, the layers between it and the head."""
        updates, state = self._chain().update(gradients, self._restarted(state, step))
        if (decay := self.layer_decay) is not None:
            updates = jax.tree.map(lambda update, depth: update * decay**depth, updates, depths)
        return updates, state

    def _restarted(self, state: PyTree, step: jax.Array) -> PyTree:
        if not self.restarts:
            return state
        clipping, (moments, schedule) = state
        # By the moments' age, since float16 may skip the very step of a restart.
        restarts = jnp.array(self.restarts)
        is_stale = ((restarts <= step) & (moments.count > step - restarts)).any()
        moments = jax.tree.map(lambda values: jnp.where(is_stale, 0, values), moments)
        return clipping, (moments, schedule)

    def _chain(self) -> optax.GradientTransformation:
        clip = optax.clip_by_global_norm(self.clip_norm) if self.clip_norm else optax.identity()
        return optax.chain(clip, optax.adam(self.rate))
