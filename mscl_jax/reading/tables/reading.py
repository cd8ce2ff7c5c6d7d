"""Opens a table, whatever its format. Content decides, since names often mislead."""

import contextlib
import dataclasses
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from mscl_jax.core.errors import require
from mscl_jax.core.storage import local_copy, locate
from mscl_jax.reading.tables.columnar import ARROW_FILE, ARROW_STREAM, read_arrow, read_parquet
from mscl_jax.reading.tables.decoding import COMPRESSIONS, find_encoding, first_bytes, read_lines
from mscl_jax.reading.tables.delimited import read_delimited
from mscl_jax.reading.tables.fasttext import is_fasttext, read_fasttext
from mscl_jax.reading.tables.json_records import read_json
from mscl_jax.reading.tables.table import Table, TableOptions
from mscl_jax.reading.tables.workbooks import read_workbook

SUFFIXES = (".csv", ".tsv", ".tab", ".jsonl", ".ndjson", ".json", ".parquet", ".xlsx", ".arrow")


def plain_name(path: Path) -> Path:
    return Path(path.stem if path.suffix.lower() in COMPRESSIONS else path.name)


def read_table(path: Path, options: TableOptions, name: str = "") -> Table:
    name = name or str(path)
    start = first_bytes(path)
    require(
        not start.startswith(b"\xd0\xcf\x11\xe0"),
        f"{name} is an old or password-protected Excel file. Save it as a plain .xlsx or CSV.",
    )
    if start.startswith(b"PK\x03\x04"):
        return read_workbook(path, name, options)
    if start.startswith(b"PAR1\x15"):
        return read_parquet(path, name, options)
    if start.startswith((ARROW_FILE, ARROW_STREAM)):
        return read_arrow(path, name, options)
    if is_fasttext(start) and options.text_column in {"", "text"}:
        return read_fasttext(path, name, options)
    is_delimited = plain_name(path).suffix.lower() in SUFFIXES[:3]
    if not is_delimited and start.lstrip(b"\xef\xbb\xbf\xff\xfe\0 \t\r\n").startswith((b"{", b"[")):
        return read_json(path, name, options)
    return read_delimited(path, name, options)


def _read_plain_lines(path: Path, options: TableOptions, name: str) -> Table:
    encoding = find_encoding(path, options.encoding)

    def rows() -> Iterator[tuple[int, list[str]]]:
        return enumerate(([line.rstrip("\r\n")] for line in read_lines(path, encoding)), 1)

    # A line is the whole text, whichever columns the model was trained on.
    options = dataclasses.replace(options, trained_text_column="")
    return Table(name, [options.text_column or "text"], rows, options)


@contextlib.contextmanager
def open_table(name: str, options: TableOptions, as_lines: bool = False) -> Iterator[Table]:
    """`-` is standard input. A pipe is first copied to disk, since reading takes several passes."""
    read = _read_plain_lines if as_lines else read_table
    if name != "-":
        place = locate(name)
        require(place.exists() and not place.is_dir(), f"There is no file at {place}.")
        if (path := local_copy(place)).is_file():
            yield read(path, options, name)
            return
    with tempfile.NamedTemporaryFile() as copy, contextlib.ExitStack() as stack:
        source = sys.stdin.buffer if name == "-" else stack.enter_context(path.open("rb"))
        shutil.copyfileobj(source, copy)
        copy.flush()
        yield read(Path(copy.name), options, "standard input" if name == "-" else name)
