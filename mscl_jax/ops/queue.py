"""The memory queue: any values of the last M examples, oldest first."""

from collections.abc import Iterable
from typing import Any, Self

import chex
import jax
import jax.numpy as jnp

from mscl_jax.core.types import Array


@jax.tree_util.register_pytree_with_keys_class
class Queue:
    """Each column is an attribute, with a row for each slot. `valid` marks the filled slots."""

    valid: jax.Array

    def __init__(self, **columns: Any) -> None:
        vars(self).update(columns)

    def __getattr__(self, name: str) -> jax.Array:
        raise AttributeError(f"The queue has no column {name!r}. It has {list(vars(self))}.")

    def tree_flatten_with_keys(self) -> tuple[list[Any], tuple[str, ...]]:
        names = tuple(sorted(vars(self)))
        return [(jax.tree_util.GetAttrKey(name), getattr(self, name)) for name in names], names

    @classmethod
    def tree_unflatten(cls, names: tuple[str, ...], columns: Iterable[Any]) -> Self:
        return cls(**dict(zip(names, columns, strict=True)))


def empty_queue(size: int, **rows: Any) -> Queue:
    """A queue with a column for each keyword, whose value is shaped and typed as one row is.

    Example:
        ```python
        queue = empty_queue(128, features=jnp.zeros(256), labels=0, domains=0)
        ```
    """
    examples = {name: jnp.asarray(row) for name, row in (rows | {"valid": False}).items()}
    return Queue(**{name: jnp.zeros((size, *v.shape), v.dtype) for name, v in examples.items()})


def enqueue(queue: Queue, mask: Array, **columns: Any) -> Queue:
    """Appends the rows where `mask` holds, without gradient, and drops as many of the oldest.

    Args:
        queue: From `empty_queue`, or from an earlier call.
        mask: [batch]
        **columns: [batch, ...], for every column of the queue.
    """
    size, count = len(queue.valid), mask.sum()
    if size == 0:
        return queue
    slots = size - count + jnp.cumsum(mask) - 1
    # Slot `size` is out of bounds: it takes padding, and rows that a larger batch displaces.
    slots = jnp.where(mask & (slots >= 0), slots, size)

    def push(old: jax.Array, new: Array) -> jax.Array:
        chex.assert_shape(new, (len(mask), *old.shape[1:]))
        stored = jax.lax.stop_gradient(new).astype(old.dtype)
        return jnp.roll(old, -count, axis=0).at[slots].set(stored, mode="drop")

    return jax.tree.map(push, queue, Queue(**columns, valid=mask))
