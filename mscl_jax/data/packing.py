"""Packs texts into `Tokens`, in shapes of a few sizes, so that few steps are compiled."""

import dataclasses
import itertools
from typing import NamedTuple

import numpy as np

from mscl_jax.core.types import Tokens
from mscl_jax.data.tokenizers import Encoded

PADDING_ROW = -1
_MIN_CAPACITY_STEP, _FINE_CAPACITY_STEP = 64, 32
_MIN_WIDTH_STEP = 16
_WIDTHS_PER_DOUBLING = 2
_TILE_ROWS, _TILE_COLUMNS = 8, 128  # Of a TPU's vector registers; a GPU's tiles divide them.
# Roughly what a device computes while one train step is compiled.
_CPU_COMPILE_OPERATIONS, _ACCELERATOR_COMPILE_OPERATIONS = 1.5e12, 2e15
# Sizes are set by hand for a sweep, whose runs share their programs and so the cost of compiling.
_SHARING_RUNS = 8
_ATTENTION_CELLS_PER_TOKEN = 1000  # So many pairs of positions take about a token's time.


def round_up(size: int, sizes_per_doubling: int, min_step: int) -> int:
    """The next of the sizes that are evenly spaced between each two powers of two."""
    size = max(int(size), 1)
    step = max((1 << (size.bit_length() - 1)) // sizes_per_doubling, min_step)
    return -(-size // step) * step


def _width(longest: int, max_length: int) -> int:
    return min(round_up(longest, _WIDTHS_PER_DOUBLING, _MIN_WIDTH_STEP), max_length)


class Shape(NamedTuple):
    capacity: int
    width: int

    def joined(self, other: "Shape") -> "Shape":
        return Shape(max(self.capacity, other.capacity), max(self.width, other.width))


@dataclasses.dataclass(frozen=True)
class BatchShapes:
    """The shapes that training batches take."""

    sizes_per_doubling: int
    has_one_width: bool = False
    is_aligned: bool = False
    compile_tokens: float = 0.0  # If set, one more shape costs the time of so many tokens.
    capacity_step: int = _MIN_CAPACITY_STEP

    @classmethod
    def choose(
        cls,
        is_accelerator: bool,
        pays_for_width: bool,
        sizes_per_doubling: int,
        token_operations: int = 0,
    ) -> "BatchShapes":
        """`token_operations` are those of the forward pass, or 0 if they are not known."""
        is_fine = token_operations and not sizes_per_doubling
        budget = _ACCELERATOR_COMPILE_OPERATIONS if is_accelerator else _CPU_COMPILE_OPERATIONS
        budget /= _SHARING_RUNS if sizes_per_doubling else 1
        return cls(
            sizes_per_doubling or (2 if is_accelerator else 16 if is_fine else 8),
            has_one_width=is_accelerator or not pays_for_width,
            is_aligned=is_accelerator,
            compile_tokens=budget / (3 * token_operations) if token_operations else 0.0,
            capacity_step=_FINE_CAPACITY_STEP if is_fine else _MIN_CAPACITY_STEP,
        )

    def least(self, lengths: np.ndarray, widest: int) -> Shape:
        """For texts of these `lengths`, [..., shards, rows]."""
        width = widest if self.has_one_width else self.width(lengths.max(), widest)
        return Shape(self.capacity(lengths.sum(axis=-1).max(), lengths.shape[-1] * width), width)

    def worth_compiling(self, uses: dict[Shape, float], rows: int) -> dict[Shape, Shape]:
        """What to run each shape as. Two are merged while their padding costs less than compiling.

        `uses` counts the shards, of so many `rows`, that one device runs in each shape.
        """
        chosen, uses = {shape: shape for shape in uses}, dict(uses)

        def cost(shape: Shape) -> float:
            return shape.capacity + rows * shape.width**2 / _ATTENTION_CELLS_PER_TOKEN

        def padding(pair: tuple[Shape, Shape]) -> float:
            return sum(uses[shape] * (cost(Shape.joined(*pair)) - cost(shape)) for shape in pair)

        while len(uses) > 1:
            pair = min(itertools.combinations(sorted(uses), 2), key=padding)
            if padding(pair) > self.compile_tokens:
                break
            joined, count = Shape.joined(*pair), sum(uses.pop(shape) for shape in pair)
            uses[joined] = uses.get(joined, 0) + count
            chosen = {least: joined if used in pair else used for least, used in chosen.items()}
        return chosen

    def width(self, longest: int, max_length: int) -> int:
        width = _width(longest, max_length)
        return width + -width % _TILE_ROWS if self.is_aligned else width

    def capacity(self, tokens: int, most: int) -> int:
        """For a shard of `tokens` tokens, whose rows could hold `most`."""
        capacity = min(round_up(tokens, self.sizes_per_doubling, self.capacity_step), most)
        return capacity + -capacity % _TILE_COLUMNS if self.is_aligned else capacity


def lengths_of(encoded: Encoded, rows: np.ndarray) -> np.ndarray:
    return np.where(rows == PADDING_ROW, 0, encoded.lengths[rows]).astype(np.int32)


def pack(encoded: Encoded, rows: np.ndarray, shape: Shape) -> Tokens:
    """Packs the texts that `rows` [..., shards, rows] indexes."""
    lengths = lengths_of(encoded, rows)
    flat = lengths.ravel()
    shifts = encoded.starts[rows].ravel() - (np.cumsum(flat) - flat)
    ids = np.zeros((*rows.shape[:-1], shape.capacity), np.int32)
    is_used = np.arange(shape.capacity) < lengths.sum(axis=-1, keepdims=True)
    ids[is_used] = encoded.ids[np.arange(flat.sum()) + np.repeat(shifts, flat)]
    return Tokens(ids, lengths, shape.width)
