"""Trains only the rows of a pretrained embedding table that the training texts hold.

The other rows get no gradient, so Adam never moves them. Leaving them out changes no result.
"""

import dataclasses
import functools
import hashlib
import tempfile
from typing import Any

import jax
import numpy as np
from flax import traverse_util
from jax.sharding import Mesh, NamedSharding

from mscl_jax.core.devices import put, replicated, weight_sharding
from mscl_jax.core.types import Batch, PyTree
from mscl_jax.data.packing import round_up
from mscl_jax.encoders.base import EncoderSource

_SIZES_PER_DOUBLING, _LEAST_SIZE = 4, 256  # Coarse, so that a study's folds share one program.


@dataclasses.dataclass
class CompactTable:
    """Its spare rows start as ones, and so record what weight decay does to a row left out."""

    encoder: EncoderSource
    rows: np.ndarray  # The token ids that occur, in order.
    size: int

    def __post_init__(self) -> None:
        self.spec = self.encoder.spec.with_table(self.rows, self.size)
        self._pretrained = np.zeros(0)  # The whole table, once it has been loaded.

    @classmethod
    def of(cls, encoder: EncoderSource, ids: np.ndarray) -> "CompactTable | None":
        """None if the encoder has no such table, or the texts use nearly all of it."""
        if not encoder.spec.table_size:
            return None
        added = np.array(encoder.spec.added_ids, ids.dtype)
        rows = np.flatnonzero(np.bincount(np.append(ids, added)))
        size = round_up(len(rows) + 1, _SIZES_PER_DOUBLING, _LEAST_SIZE)
        return cls(encoder, rows, size) if size < encoder.spec.table_size else None

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.rows.astype("<i8").tobytes()).hexdigest()

    def renumbered(self, batch: Batch) -> Batch:
        ids = self.rows.searchsorted(batch.tokens.ids).astype(np.int32)
        return batch.replace(tokens=batch.tokens.replace(ids=ids))

    def load_params(self) -> PyTree:
        """The encoder's starting parameters, with this table in place of its own."""
        params = traverse_util.flatten_dict(self.encoder.load_params())
        table = np.asarray(params[self.spec.table_path])
        self._pretrained = _on_disk(table)
        spare = (0, self.size - len(self.rows))
        params[self.spec.table_path] = np.pad(table[self.rows], [spare, (0, 0)], constant_values=1)
        return traverse_util.unflatten_dict(params)

    def put_back(self, params: PyTree, mesh: Mesh, is_split: bool = False) -> PyTree:
        """A model's parameters, with a whole table for each of its encoders."""
        if not self._pretrained.size:  # The run was resumed.
            self.load_params()

        def whole(path: tuple[Any, ...], values: jax.Array) -> jax.Array:
            if path[-len(self.spec.table_path) :] != self.spec.table_path:
                return values
            tiled = np.broadcast_to(self._pretrained, values.shape[:-2] + self._pretrained.shape)
            rows = put(self.rows.astype(np.int32), replicated(mesh))
            sharding = weight_sharding(mesh, tiled.shape, is_split)
            return _writer(sharding)(put(tiled, sharding, may_alias=False), rows, values)

        return traverse_util.path_aware_map(whole, params)


def _on_disk(table: np.ndarray) -> np.ndarray:
    """It is read only to validate and to save, and XLM-R's is as large as all the rest."""
    with tempfile.TemporaryFile() as file:
        file.write(np.ascontiguousarray(table).data)
        file.flush()
        return np.memmap(file, table.dtype, "r", shape=table.shape)


@functools.cache
def _writer(sharding: NamedSharding) -> jax.stages.Wrapped:
    def write(table: jax.Array, rows: jax.Array, compact: jax.Array) -> jax.Array:
        decayed = table * compact[..., -1:, :]
        return decayed.at[..., rows, :].set(compact[..., : len(rows), :], unique_indices=True)

    return jax.jit(write, out_shardings=sharding, donate_argnums=0)
