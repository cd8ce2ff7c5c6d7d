"""Adam with clipping, warm-up, linear decay, weight decay and lower rates for deeper layers."""

from typing import Any

import jax
import jax.numpy as jnp
import optax
from flax import struct

from mscl_jax.config.train import TrainConfig
from mscl_jax.core.types import PyTree


class Adam(struct.PyTreeNode):
    """The settings of an Optax chain. They are traced, so new ones need no new compilation."""

    peak_rate: float
    first_step: int  # Of the schedule, which follows any probing.
    warmup_steps: int
    total_steps: int
    layer_decay: float | None
    weight_decay: float | None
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
            weight_decay=float(config.weight_decay) or None,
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

    def chain(
        self, depths: PyTree, freezes_encoders: bool
    ) -> optax.GradientTransformationExtraArgs:
        """`depths` counts, for each parameter, the layers between it and the head."""

        def by_depth(updates: PyTree, _: PyTree) -> PyTree:
            if (decay := self.layer_decay) is None:
                return updates
            return jax.tree.map(lambda update, depth: update * decay**depth, updates, depths)

        decay = self.weight_decay
        return optax.chain(
            _clipping(self.clip_norm) if self.clip_norm else optax.identity(),
            _restarting(optax.scale_by_adam(), self.restarts),
            optax.identity() if decay is None else optax.add_decayed_weights(decay, _decays),
            optax.scale_by_learning_rate(self.rate),
            optax.stateless(by_depth),
            optax.freeze(jax.tree.map(lambda depth: freezes_encoders and depth > 0, depths)),
        )


def _clipping(max_norm: float) -> optax.GradientTransformation:
    """As Optax's, but by one factor, which fuses into Adam where its division does not."""

    def clip(updates: PyTree, _: PyTree) -> PyTree:
        return optax.tree.scale(jnp.minimum(max_norm / optax.tree.norm(updates), 1), updates)

    return optax.stateless(clip)


def _decays(params: PyTree) -> PyTree:
    """All but biases and the norms' scales."""
    return jax.tree.map_with_path(
        lambda path, _: (
            not jax.tree_util.keystr(path[-1:], simple=True).startswith(("bias", "scale"))
        ),
        params,
    )


def _restarting(
    inner: optax.GradientTransformation, restarts: tuple[int, ...]
) -> optax.GradientTransformationExtraArgs:
    """`inner`, begun afresh at those steps. Its update takes the run's `step`."""

    def update(updates: PyTree, state: PyTree, params: PyTree = None, **extra: Any) -> PyTree:
        if restarts:
            # By the state's age, since float16 may skip the very step of a restart.
            since = extra["step"] - jnp.array(restarts)
            is_stale = ((since >= 0) & (optax.tree.get(state, "count") > since)).any()
            state = optax.tree.where(is_stale, inner.init(updates), state)
        return inner.update(updates, state, params)

    return optax.GradientTransformationExtraArgs(inner.init, update)
