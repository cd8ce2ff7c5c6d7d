"""Writes a table that appears whole or not at all, in the format that its name asks for."""

import contextlib
import csv
import datetime
import functools
import io
import itertools
import json
import logging
import re
import shutil
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import IO, Any

from mscl_jax.core.errors import require
from mscl_jax.core.files import replacing
from mscl_jax.data.names import cell_text
from mscl_jax.reading.tables.decoding import COMPRESSIONS, read_lines
from mscl_jax.reading.tables.reading import plain_name
from mscl_jax.reading.tables.workbooks import escape_cell

Rows = Iterable[list[Any]]
_SHEET_ROWS, _SHEET_CELL_CHARACTERS = 1_048_576, 32_767
_NUMBER = re.compile(r"[-+](\d[\d.,]*|[.,]\d+)([eE][-+]?\d+)?%? *")


def escape_formula(text: str) -> str:
    """A CSV cell that a spreadsheet shows as text, and does not run as a formula."""
    is_formula = text.startswith(("=", "+", "-", "@", "\t", "\r")) and not _NUMBER.fullmatch(text)
    return f"'{text}" if is_formula else text


def _text(value: Any) -> str:
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    return cell_text(value)


def _write_delimited(
    file: IO[str], header: list[str], rows: Rows, separator: str, raw: bool
) -> None:
    writer, escaped = csv.writer(file, delimiter=separator), 0
    for row in itertools.chain([header], rows):
        texts = list(map(_text, row))
        cells = texts if raw else list(map(escape_formula, texts))
        escaped += sum(map(str.__ne__, texts, cells))
        writer.writerow(cells)
    if escaped:
        logging.getLogger(__name__).warning(
            "%d cells got a leading apostrophe, so that a spreadsheet does not run them as "
            "formulas. Give --raw to write them as they are.",
            escaped,
        )


def _write_json_lines(file: IO[str], header: list[str], rows: Rows) -> None:
    require(len(set(header)) == len(header), f"JSON needs distinct column names, not {header}.")
    for row in rows:
        file.write(json.dumps(dict(zip(header, row, strict=True)), default=cell_text) + "\n")


def _write_workbook(path: Path, header: list[str], rows: Rows) -> None:
    import openpyxl
    from openpyxl.cell import cell as cells

    workbook = openpyxl.Workbook(write_only=True)
    sheet = workbook.create_sheet()

    def cell(value: Any, number: int) -> Any:
        if isinstance(value, float) or (isinstance(value, int) and abs(value) < 10**15):
            return value
        if isinstance(value, datetime.date | datetime.time) and not getattr(value, "tzinfo", None):
            return value
        text = _text(value).encode(errors="replace").decode()
        require(
            number <= _SHEET_ROWS
            and len(escape_cell(text)) <= _SHEET_CELL_CHARACTERS
            and not cells.ILLEGAL_CHARACTERS_RE.search(text),
            f"A workbook cannot hold row {number}: it allows {_SHEET_ROWS:,} rows, cells of "
            f"{_SHEET_CELL_CHARACTERS:,} characters, and no control characters. Write CSV.",
        )
        made = cells.WriteOnlyCell(sheet, escape_cell(text))
        made.data_type = "s"  # Or a text that starts with = would be a formula.
        return made

    # openpyxl leaves a file open when a write to it fails, and fails again as Python exits.
    packed = io.BytesIO()
    try:
        for number, row in enumerate(itertools.chain([header], rows), 1):
            sheet.append([cell(value, number) for value in row])
        workbook.save(packed)
    except BaseException:
        with contextlib.suppress(Exception):
            sheet.close()
        raise
    path.write_bytes(packed.getbuffer())


def _open_text(scratch: Path, suffix: str, **settings: Any) -> IO[str]:
    if suffix not in COMPRESSIONS:
        return scratch.open("w", **settings)
    import xopen

    return xopen.xopen(scratch, "wt", format=suffix[1:], threads=0, **settings)


def check_output(name: str) -> None:
    path = Path(name).expanduser()
    require("://" not in name, "--output must be a local file, or - for standard output.")
    require(not path.exists() or path.is_file(), f"--output names {path}, which is no plain file.")
    require(
        plain_name(path).suffix.lower() not in {".parquet", ".arrow", ".json", ".xls"}
        and not name.lower().endswith(tuple(f".xlsx{suffix}" for suffix in COMPRESSIONS)),
        f"Cannot write {name}. Use .csv, .tsv or .jsonl, compressed or not, or .xlsx.",
    )


def written_header(path: Path) -> list[str]:
    """The header of a file that `write_table` could have written, and otherwise nothing."""
    suffix = plain_name(path).suffix.lower()
    try:
        if suffix == ".xlsx":
            import openpyxl

            with contextlib.closing(openpyxl.load_workbook(path, read_only=True)) as workbook:
                (sheet,) = workbook.worksheets
                return list(map(cell_text, next(sheet.values)))
        lines = read_lines(path, "utf-8")
        if suffix in {".jsonl", ".ndjson"}:
            return list(json.loads(next(lines)))
        return next(csv.reader(lines, delimiter="\t" if suffix == ".tsv" else ","))
    except Exception:  # It may be a file of any kind, and each reader has errors of its own.
        return []


def write_table(name: str, header: list[str], rows: Rows, raw: bool) -> None:
    """Unless `raw`, a CSV or TSV cell that a spreadsheet would run gets a leading apostrophe."""
    path = Path(name).expanduser()
    suffix = plain_name(path).suffix.lower()
    write = functools.partial(
        _write_delimited, separator="\t" if suffix == ".tsv" else ",", raw=raw
    )
    settings: dict[str, Any] = {"encoding": "utf-8", "newline": "", "errors": "backslashreplace"}
    if name == "-":
        with tempfile.TemporaryFile("w+", **settings) as spool:
            write(spool, header, rows)
            spool.seek(0)
            shutil.copyfileobj(spool.buffer, sys.stdout.buffer)
        return

    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as scratch:
        if suffix == ".xlsx":
            _write_workbook(scratch, header, rows)
            return
        with _open_text(scratch, path.suffix.lower(), **settings) as file:
            (_write_json_lines if suffix in {".jsonl", ".ndjson"} else write)(file, header, rows)
