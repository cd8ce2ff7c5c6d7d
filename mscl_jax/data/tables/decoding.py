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

from mscl_jax.data.tables import limits
from mscl_jax.errors import UserError

_logger = logging.getLogger(__name__)
# No other Latin code page is among them, since none can be told from Windows-1252.
_UNICODE = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
_LEGACY = ["cp1252", "cp1251", "cp1253", "cp1255", "cp932", "cp949", "gb18030", "big5hkscs"]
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


def _is_plain_utf8(sample: bytes) -> bool:
    try:
        codecs.utf_8_decode(sample, "strict", len(sample) < _SAMPLE_BYTES)
    except UnicodeDecodeError:
        return False
    return b"\0" not in sample  # UTF-16 can be valid UTF-8, with these between its letters.


def find_encoding(path: Path, stated: str) -> str:
    if stated:
        try:
            return codecs.lookup(stated).name
        except LookupError as error:
            raise UserError(f"Unknown encoding {stated!r}. Try one such as cp1251.") from error
    if _is_plain_utf8(sample := first_bytes(path, _SAMPLE_BYTES)):
        return "utf-8"
    import chardet

    found = chardet.detect(
        sample,
        max_bytes=_SAMPLE_BYTES,
        include_encodings=_UNICODE + _LEGACY,
        compat_names=False,
        prefer_superset=False,
    )["encoding"]
    if found in _LEGACY:
        _logger.warning(
            "%s is not UTF-8, so it is read as %s. If that is wrong: %s", path, found, _REMEDY
        )
    return "utf-8" if found in {None, "ascii"} else str(found)
