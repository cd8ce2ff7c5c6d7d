"""Reductions that ignore padding rows."""

import chex
import jax
import jax.numpy as jnp

from mscl_jax.core.types import Array


def masked_mean(values: Array, mask: Array) -> jax.Array:
    """The mean of `values` where `mask` holds, and 0 if it holds nowhere."""
    chex.assert_equal_shape([values, mask])
    return jnp.where(mask, values, 0.0).sum() / jnp.maximum(mask.sum(), 1)


def l2_normalize(vectors: Array) -> jax.Array:
    """Unit vectors along the last axis. A zero vector stays zero and gets no gradient."""
    squared_norm = jnp.square(vectors).sum(axis=-1, keepdims=True)
    has_length = squared_norm > 1e-24
    return jnp.where(has_length, jax.lax.rsqrt(jnp.where(has_length, squared_norm, 1)), 0) * vectors


def members(groups: Array, mask: Array) -> jax.Array:
    """[batch, batch]: column i marks the rows of the group that row i is the first of.

    Numbering a group by its first row keeps the cost from growing with the count of groups.
    """
    return jax.nn.one_hot((groups[:, None] == groups).argmax(axis=1), len(groups)) * mask[:, None]


def group_sums(values: Array, membership: jax.Array) -> jax.Array:
    """[batch, ...] -> [groups, ...], in full precision, since callers subtract them."""
    return jnp.tensordot(membership, values, (0, 0), precision="highest")
