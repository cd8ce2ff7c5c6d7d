"""Opens a file that may be compressed, in whichever encoding it was saved."""

import codecs
import contextlib
import io
import logging
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import chardet

from mscl_jax.core.errors import UserError
from mscl_jax.reading.tables import limits
from mscl_jax.reading.tables.damage import refuse_stray_bytes

_logger = logging.getLogger(__name__)
# Each one's suffix, and how its files begin.
COMPRESSIONS = {".gz": b"\x1f\x8b", ".bz2": b"BZh", ".xz": b"\xfd7zXZ\0", ".zst": b"(\xb5/\xfd"}
_SAMPLE_BYTES = 2**24
_REMEDY = "Save it as UTF-8, or name its encoding in --config.data.encoding or --encoding."


def _is_compressed(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(8).startswith(tuple(COMPRESSIONS.values()))


@contextlib.contextmanager
def open_bytes(path: Path) -> Iterator[IO[bytes]]:
    if not _is_compressed(path):
        with path.open("rb") as plain:
            yield plain
        return
    import xopen

    # Opened without its name, so that xopen goes by the content.
    with (
        os.fdopen(os.open(path, os.O_RDONLY), "rb") as raw,
        xopen.xopen(raw, "rb", threads=0) as file,
    ):
        try:
            yield file
        except UserError:
            raise
        except Exception as error:  # Each decompressor has errors of its own.
            raise UserError(f"{path} is cut short or damaged ({error}). Copy it again.") from error


@contextlib.contextmanager
def open_seekable(path: Path) -> Iterator[IO[bytes]]:
    """For formats that jump about in their file, which compression makes very slow."""
    if not _is_compressed(path):
        with path.open("rb") as plain:
            yield plain
        return
    with tempfile.TemporaryFile() as copy:
        for chunk in _byte_chunks(path):
            copy.write(chunk)
            if copy.tell() > limits.MAX_BYTES:
                raise limits.unpacks_too_large(str(path))
        copy.seek(0)
        yield copy


def _byte_chunks(path: Path) -> Iterator[bytes]:
    with open_bytes(path) as file:
        yield from iter(lambda: file.read(limits.CHUNK), b"")


def first_bytes(path: Path, size: int = 2**16) -> bytes:
    with open_bytes(path) as file:
        return file.read(size)


@contextlib.contextmanager
def _open_text(path: Path, encoding: str) -> Iterator[IO[str]]:
    with open_bytes(path) as file:
        try:
            yield io.TextIOWrapper(file, encoding, newline="")
        except UnicodeError as error:
            raise UserError(f"{path} is not {encoding} text ({error}). {_REMEDY}") from error


def read_lines(path: Path, encoding: str) -> Iterator[str]:
    """With their endings. Only CR and LF end a line: U+2028 and its kin are text."""
    with _open_text(path, encoding) as file:
        for number, line in enumerate(iter(lambda: file.readline(limits.MAX_LINE_CHARACTERS), "")):
            if len(line) == limits.MAX_LINE_CHARACTERS:
                raise limits.cell_too_long(f"{path}, line {number + 1}")
            if text := line if number else line.lstrip("\ufeff"):
                yield text


def read_chunks(path: Path, encoding: str) -> Iterator[str]:
    with _open_text(path, encoding) as file:
        yield file.read(limits.CHUNK).lstrip("\ufeff")
        yield from iter(lambda: file.read(limits.CHUNK), "")


def find_encoding(path: Path, stated: str) -> str:
    if stated:
        try:
            return codecs.lookup(stated).name
        except LookupError as error:
            raise UserError(f"Unknown encoding {stated!r}. Try one such as cp1251.") from error
    era = chardet.EncodingEra  # With DOS and mainframe code pages too, it misreads more files.
    found = chardet.detect(
        sample := first_bytes(path, _SAMPLE_BYTES),
        encoding_era=era.MODERN_WEB | era.LEGACY_ISO | era.LEGACY_MAC,
        max_bytes=_SAMPLE_BYTES,
        compat_names=False,
        prefer_superset=False,
    )["encoding"]
    # chardet names no encoding for ASCII with control characters. Either may go on as UTF-8.
    if found in {"ascii", None}:
        return "utf-8"
    if not str(found).startswith("utf"):
        refuse_stray_bytes(sample, str(path))
        _logger.warning(
            "%s is not UTF-8, so it is read as %s. If that is wrong: %s", path, found, _REMEDY
        )
    return str(found)
