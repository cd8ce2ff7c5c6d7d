"""The memory queue: the features and labels of the last M examples, oldest first."""

import chex
import jax
import jax.numpy as jnp
from flax import struct

from mscl_jax.core.types import Array


class Queue(struct.PyTreeNode):
    features: jax.Array  # [size, features]
    labels: jax.Array  # [size], or [size, classes] as in `Batch`
    valid: jax.Array  # [size]: false until an example has filled the slot
    origins: jax.Array  # [size, 2], as in `Batch`


class IdentifiedQueue(Queue):
    """Also knows which text each row is. Apart from `Queue`, whose stored form must not change."""

    text_ids: jax.Array  # [size], as in `Batch`


def empty_queue(
    size: int, feature_size: int, is_identified: bool = False, label_shape: tuple[int, ...] = ()
) -> Queue:
    queue = Queue(
        features=jnp.zeros((size, feature_size), jnp.float32),
        labels=jnp.zeros((size, *label_shape), jnp.int32),
        valid=jnp.zeros(size, bool),
        origins=jnp.zeros((size, 2), jnp.int32),
    )
    if is_identified:
        return IdentifiedQueue(**vars(queue), text_ids=jnp.zeros(size, jnp.int32))
    return queue


def enqueue(
    queue: Queue,
    features: Array,
    labels: Array,
    mask: Array,
    origins: Array | None = None,
    text_ids: Array | None = None,
) -> Queue:
    """Appends the rows where `mask` holds, without gradient, and drops as many of the oldest."""
    size, feature_size = queue.features.shape
    chex.assert_shape(features, (None, feature_size))
    chex.assert_equal_shape_prefix([features, labels, mask], 1)
    if size == 0:
        return queue

    count = mask.sum()
    slots = size - count + jnp.cumsum(mask) - 1
    # Slot `size` is out of bounds: it takes padding, and rows that a larger batch displaces.
    slots = jnp.where(mask & (slots >= 0), slots, size)

    def push(old: jax.Array, new: Array) -> jax.Array:
        return jnp.roll(old, -count, axis=0).at[slots].set(new.astype(old.dtype), mode="drop")

    if isinstance(queue, IdentifiedQueue):
        assert text_ids is not None
        queue = queue.replace(text_ids=push(queue.text_ids, text_ids))
    return queue.replace(
        features=push(queue.features, jax.lax.stop_gradient(features)),
        labels=push(queue.labels, labels),
        valid=push(queue.valid, mask),
        origins=queue.origins if origins is None else push(queue.origins, origins),
    )
