"""Packs texts for prediction: longest first, in one shape for each width."""

from collections.abc import Iterator

import numpy as np

from mscl_jax.core.types import Tokens
from mscl_jax.data.packing import PADDING_ROW, BatchShapes, Shape, pack
from mscl_jax.data.tokenizers import Encoded

_SHORT_TEXT, _COARSE_RATIO = 16, 4


def _coarse_width(longest: int, least: int, max_length: int) -> int:
    width = least
    while width < longest:
        width *= _COARSE_RATIO
    return min(width, max_length)


def pack_by_length(
    encoded: Encoded,
    max_length: int,
    shards: int,
    capacity: int,
    is_coarse: bool = False,
    is_aligned: bool = False,
    least_width: int = _SHORT_TEXT,
) -> Iterator[tuple[np.ndarray, Tokens]]:
    """Yields each batch's text indices, with `PADDING_ROW` for unused rows, and its tokens.

    Coarse widths, which start at `least_width`, mean more padding and fewer compilations.
    """
    shapes = BatchShapes(1, is_aligned=is_aligned)
    capacity = shapes.capacity(*[max(capacity, max_length)] * 2)
    order, start, width = np.argsort(-encoded.lengths, kind="stable"), 0, 0
    # Texts are shorter than the width, so spare rows let them fill the capacity.
    cells = 2 * capacity if is_coarse else capacity * 5 // 4

    def row_count(width: int) -> int:
        return max(cells // width, capacity // _SHORT_TEXT * (is_coarse and width <= least_width))

    while start < len(order):
        longest = encoded.lengths[order[start]]
        if not is_coarse:
            width = shapes.width(longest, max_length)
        elif not width or len(order) - start > shards * row_count(width):
            width = shapes.width(_coarse_width(longest, least_width, max_length), max_length)
        rows = np.full((shards, row_count(width)), PADDING_ROW)
        for shard in rows:
            candidates = order[start : start + len(shard)]
            chosen = candidates[np.cumsum(encoded.lengths[candidates]) <= capacity]
            shard[: len(chosen)] = chosen
            start += len(chosen)
        yield rows.ravel(), pack(encoded, rows, Shape(capacity, width))
