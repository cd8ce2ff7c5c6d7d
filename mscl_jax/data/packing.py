"""Packs texts into `Tokens`, in shapes of a few sizes, so that few steps are compiled."""

import dataclasses
from collections.abc import Iterator

import numpy as np

from mscl_jax.data.tokenizers import Encoded
from mscl_jax.types import Tokens

PADDING_ROW = -1
_MIN_CAPACITY_STEP = 64
_MIN_WIDTH_STEP = 16
_WIDTHS_PER_DOUBLING = 2
_TILE_ROWS, _TILE_COLUMNS = 8, 128  # Of a TPU's vector registers; a GPU's tiles divide them.


def round_up(size: int, sizes_per_doubling: int, min_step: int) -> int:
    """The next of the sizes that are evenly spaced between each two powers of two."""
    size = max(int(size), 1)
    step = max((1 << (size.bit_length() - 1)) // sizes_per_doubling, min_step)
    return -(-size // step) * step


def _width(longest: int, max_length: int) -> int:
    return min(round_up(longest, _WIDTHS_PER_DOUBLING, _MIN_WIDTH_STEP), max_length)


@dataclasses.dataclass(frozen=True)
class BatchShapes:
    """The shapes that training batches take."""

    sizes_per_doubling: int
    has_one_width: bool = False
    is_aligned: bool = False

    @classmethod
    def choose(
        cls, is_accelerator: bool, pays_for_width: bool, sizes_per_doubling: int
    ) -> "BatchShapes":
        """An accelerator compiles for as long as it takes hundreds of steps, so it gets few."""
        return cls(
            sizes_per_doubling or (2 if is_accelerator else 8),
            has_one_width=is_accelerator or not pays_for_width,
            is_aligned=is_accelerator,
        )

    def width(self, longest: int, max_length: int) -> int:
        width = _width(longest, max_length)
        return width + -width % _TILE_ROWS if self.is_aligned else width

    def capacity(self, tokens: int, most: int) -> int:
        """For a shard of `tokens` tokens, whose rows could hold `most`."""
        capacity = min(round_up(tokens, self.sizes_per_doubling, _MIN_CAPACITY_STEP), most)
        return capacity + -capacity % _TILE_COLUMNS if self.is_aligned else capacity


def _lengths(encoded: Encoded, rows: np.ndarray) -> np.ndarray:
    return np.where(rows == PADDING_ROW, 0, encoded.lengths[rows]).astype(np.int32)


def _pack(encoded: Encoded, rows: np.ndarray, capacity: int, width: int) -> Tokens:
    lengths = _lengths(encoded, rows)
    flat = lengths.ravel()
    shifts = encoded.starts[rows].ravel() - (np.cumsum(flat) - flat)
    ids = np.zeros((*rows.shape[:-1], capacity), np.int32)
    is_used = np.arange(capacity) < lengths.sum(axis=-1, keepdims=True)
    ids[is_used] = encoded.ids[np.arange(flat.sum()) + np.repeat(shifts, flat)]
    return Tokens(ids, lengths, width)


def pack(encoded: Encoded, rows: np.ndarray, shapes: BatchShapes, widest: int) -> Tokens:
    """Packs the texts that `rows` [..., shards, rows] indexes, in the least shape that fits."""
    lengths = _lengths(encoded, rows)
    width = widest if shapes.has_one_width else shapes.width(lengths.max(), widest)
    capacity = shapes.capacity(lengths.sum(axis=-1).max(), rows.shape[-1] * width)
    return _pack(encoded, rows, capacity, width)


def pack_by_length(
    encoded: Encoded, max_length: int, shards: int, capacity: int
) -> Iterator[tuple[np.ndarray, Tokens]]:
    """Covers every text once, longest first, with one shape for each width: for prediction.

    Yields each batch's text indices, with `PADDING_ROW` for unused rows, and its tokens.
    """
    capacity = max(capacity, max_length)
    order = np.argsort(-encoded.lengths, kind="stable")
    start = 0
    while start < len(order):
        width = _width(encoded.lengths[order[start]], max_length)
        # Texts are shorter than the width, so spare rows let them fill the capacity.
        rows = np.full((shards, capacity * 5 // (4 * width)), PADDING_ROW)
        for shard in rows:
            candidates = order[start : start + len(shard)]
            chosen = candidates[np.cumsum(encoded.lengths[candidates]) <= capacity]
            shard[: len(chosen)] = chosen
            start += len(chosen)
        yield rows.ravel(), _pack(encoded, rows, capacity, width)
