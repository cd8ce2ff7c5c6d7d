"""How large a cell and a table may be. A small compressed file can hold far more than either."""

from collections.abc import Iterable
from typing import AnyStr

from mscl_jax.core.errors import UserError

MAX_CELL_CHARACTERS = 2**27
MAX_LINE_CHARACTERS = MAX_CELL_CHARACTERS + 2**20  # With room for markup and other cells.
MAX_BYTES = 8 * 2**30
CHUNK = 2**20


class TooLarge(UserError):
    """No option skips it, and no other way to read the file is tried."""


def cell_too_long(place: str) -> TooLarge:
    return TooLarge(
        f"{place}: a cell is longer than the limit of {MAX_CELL_CHARACTERS:,} characters. Shorten "
        "it, or look for a quote that is never closed."
    )


def check_stretches(chunks: Iterable[AnyStr], boundary: AnyStr, name: str) -> None:
    """Looks for too long a cell in what a library will read whole. No cell holds `boundary`."""
    stretch = size = 0
    for chunk in chunks:
        size += len(chunk)
        if stretch + len(chunk.partition(boundary)[0]) > MAX_LINE_CHARACTERS:
            raise cell_too_long(name)
        if size > MAX_BYTES:
            raise unpacks_too_large(name)
        stretch = stretch * (boundary not in chunk) + len(chunk.rpartition(boundary)[2])


def unpacks_too_large(name: str) -> TooLarge:
    return TooLarge(f"{name} holds more than {MAX_BYTES // 2**30} GiB. Save it as JSON Lines.")
