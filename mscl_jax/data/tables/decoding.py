"""Opens a file that may be compressed, in whichever encoding it was saved."""

import codecs
import contextlib
import io
import logging
import os
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import chardet
import xopen

from mscl_jax.errors import UserError

_logger = logging.getLogger(__name__)
# No other Latin code page is among them, since none can be told from Windows-1252.
_UNICODE = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
_LEGACY = ["cp1252", "cp1251", "cp1253", "cp1255", "cp932", "cp949", "gb18030", "big5hkscs"]
_SAMPLE_BYTES = 2**24
_REMEDY = "Save it as UTF-8, or name its encoding in --config.data.encoding or --encoding."


@contextlib.contextmanager
def open_bytes(path: Path) -> Iterator[IO[bytes]]:
    # Opened without its name, so that xopen goes by the content.
    with (
        os.fdopen(os.open(path, os.O_RDONLY), "rb") as raw,
        xopen.xopen(raw, "rb", threads=0) as file,
    ):
        try:
            yield file
        except Exception as error:  # Each decompressor has errors of its own.
            if file is raw or isinstance(error, UserError):
                raise
            raise UserError(f"{path} is cut short or damaged ({error}). Copy it again.") from error


def read_lines(path: Path, encoding: str) -> Iterator[str]:
    """With their endings. Only CR and LF end a line: U+2028 and its kin are text."""
    with open_bytes(path) as file:
        try:
            lines = io.TextIOWrapper(file, encoding, newline="")
            if first := lines.readline().lstrip("\ufeff"):
                yield first
            yield from lines
        except UnicodeError as error:
            raise UserError(f"{path} is not {encoding} text ({error}). {_REMEDY}") from error


def find_encoding(path: Path, stated: str) -> str:
    if stated:
        try:
            return codecs.lookup(stated).name
        except LookupError as error:
            raise UserError(f"Unknown encoding {stated!r}. Try one such as cp1251.") from error
    with open_bytes(path) as file:
        found = chardet.detect(
            file.read(_SAMPLE_BYTES),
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
