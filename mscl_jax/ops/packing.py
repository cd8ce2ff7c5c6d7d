"""Moves per-token values between the packed layout and one padded row per text."""

import chex
import jax
import jax.numpy as jnp
from flax import struct

from mscl_jax.core.types import Array, Tokens


def take(values: Array, indices: Array) -> jax.Array:
    """`values[shard, indices[shard]]` for each shard, with zeros for an index past the end."""
    chex.assert_equal_shape_prefix([values, indices], 1)
    return jax.vmap(lambda shard, at: shard.at[at].get(mode="fill", fill_value=0))(values, indices)


@jax.custom_vjp
def _move(values: jax.Array, sources: jax.Array, destinations: jax.Array) -> jax.Array:
    # Each value moves at most once, so the gradient is the opposite gather, not a slow scatter.
    return take(values, sources)


_move.defvjp(
    lambda values, sources, destinations: (take(values, sources), destinations),
    lambda destinations, gradient: (take(gradient, destinations), None, None),
)


class Layout(struct.PyTreeNode):
    """Where each token of a `Tokens` lies, in both layouts."""

    starts: jax.Array  # [shards, rows]: each text's first packed slot
    row: jax.Array  # [shards, capacity]: each slot's text, or `rows` for an unused slot
    position: jax.Array  # [shards, capacity]: each slot's place in its text, or 0
    is_token: jax.Array  # [shards, rows, width]

    @classmethod
    def of(cls, tokens: Tokens) -> "Layout":
        chex.assert_rank([tokens.ids, tokens.lengths], 2)
        if tokens.is_padded:
            return _Unpacked.of(tokens)
        slots = jnp.arange(tokens.ids.shape[1])
        ends = jnp.cumsum(tokens.lengths, axis=1)
        starts = ends - tokens.lengths
        row = (slots[:, None] >= ends[:, None, :]).sum(axis=-1)
        position = jnp.where(slots < ends[:, -1:], slots - take(starts, row), 0)
        return cls(starts, row, position, jnp.arange(tokens.width) < tokens.lengths[..., None])

    def to_rows(self, packed: jax.Array) -> jax.Array:
        """[shards, capacity, ...] -> [shards, rows, width, ...]. Mask it by `is_token`."""
        chex.assert_equal_shape_prefix([packed, self.row], 2)
        cells = _move(packed, self._slot_of_cell(), self._cell_of_slot())
        return cells.reshape(self.is_token.shape + packed.shape[2:])

    def from_rows(self, rows: jax.Array) -> jax.Array:
        """[shards, rows, width, ...] -> [shards, capacity, ...]."""
        chex.assert_equal_shape_prefix([rows, self.is_token], 3)
        cells = jax.lax.collapse(rows, 1, 3)
        return _move(cells, self._cell_of_slot(), self._slot_of_cell())

    def at(self, packed: jax.Array, positions: jax.Array) -> jax.Array:
        """[shards, rows, ...]: each text's value at its entry of `positions`."""
        return take(packed, self.starts + positions)

    def firsts(self, packed: jax.Array) -> jax.Array:
        return take(packed, self.starts)

    def follows(self, is_marked: jax.Array) -> jax.Array:
        """[shards, capacity]: whether an earlier token of the slot's own text is marked."""
        earlier = jnp.cumsum(is_marked, axis=1) - is_marked
        return earlier > take(earlier, jnp.arange(is_marked.shape[1]) - self.position)

    def _cell_of_slot(self) -> jax.Array:
        return self.row * self.is_token.shape[2] + self.position

    def _slot_of_cell(self) -> jax.Array:
        slots = self.starts[..., None] + jnp.arange(self.is_token.shape[2])
        return jax.lax.collapse(jnp.where(self.is_token, slots, self.row.shape[1]), 1, 3)


class _Unpacked(Layout):
    """Each shard is one padded row already, so nothing has to move."""

    @classmethod
    def of(cls, tokens: Tokens) -> Layout:
        slots, is_token = (
            jnp.arange(tokens.width),
            jnp.asarray(tokens.mask).reshape(tokens.ids.shape),
        )
        starts, row = jnp.zeros_like(tokens.lengths), (~is_token).astype(int)
        return cls(starts, row, jnp.where(is_token, slots, 0), is_token[:, None])

    def to_rows(self, packed: jax.Array) -> jax.Array:
        return packed[:, None]

    def from_rows(self, rows: jax.Array) -> jax.Array:
        return rows.squeeze(1)

    def firsts(self, packed: jax.Array) -> jax.Array:
        return packed[:, :1]
