"""Excel workbooks."""

import contextlib
import functools
import itertools
import logging
import re
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any
from xml.etree import ElementTree

from mscl_jax.core.errors import UserError, require, unknown
from mscl_jax.reading.tables import limits
from mscl_jax.reading.tables.decoding import open_seekable
from mscl_jax.reading.tables.header import Header, find_header, table_below
from mscl_jax.reading.tables.table import Row, Table, TableOptions, is_blank

# A workbook spells a carriage return as _x000D_, and an underscore that would begin such a code
# as _x005F_.
_ESCAPED = re.compile(r"_x(00[01][0-9A-Fa-f]|005[Ff])_")
_TO_ESCAPE = re.compile(r"\r|_(?=x[0-9A-Fa-f]{4}[_\r])")


def escape_cell(text: str) -> str:
    return _TO_ESCAPE.sub(lambda found: f"_x{ord(found[0]):04X}_", text)


def _unescaped(cell: Any) -> Any:
    if not isinstance(cell, str):
        return cell
    return _ESCAPED.sub(lambda found: chr(int(found[1], 16)), cell)


def _load(file: IO[bytes]) -> Any:
    from openpyxl.cell.text import Text
    from openpyxl.reader.excel import ExcelReader
    from openpyxl.xml.constants import SHARED_STRINGS, SHEET_MAIN_NS

    class Reader(ExcelReader):
        def read_strings(self) -> None:
            """openpyxl's own drops _x005F_, after which a literal _x000D_ looks like a code."""
            if (part := self.package.find(SHARED_STRINGS)) is None:
                return
            with self.archive.open(part.PartName[1:]) as strings:
                for _, node in ElementTree.iterparse(strings):
                    if node.tag == f"{{{SHEET_MAIN_NS}}}si":
                        self.shared_strings.append(Text.from_tree(node).content)
                        node.clear()

    reader = Reader(file, read_only=True, data_only=True)
    reader.read()
    return reader.wb


@contextlib.contextmanager
def _opened(path: Path, name: str) -> Iterator[IO[bytes]]:
    with open_seekable(path) as file:
        try:
            yield file
        except UserError:
            raise
        except (zipfile.BadZipFile, zlib.error, LookupError, SyntaxError, OSError, ValueError) as e:
            raise UserError(
                f"{name} is not a whole .xlsx workbook ({e}). Save it as one, or unpack it."
            ) from e


def _check_cells(file: IO[bytes], name: str) -> None:
    with zipfile.ZipFile(file) as archive:
        for member in archive.infolist():
            if member.file_size > limits.MAX_CELL_CHARACTERS:
                with archive.open(member) as part:
                    chunks = iter(functools.partial(part.read, limits.CHUNK), b"")
                    limits.check_stretches(chunks, b"<", name)


def _sheet_rows(path: Path, name: str, title: str, after: int = 0) -> Iterator[Row]:
    with _opened(path, name) as file:
        sheet, blanks = _load(file)[title], range(0)
        sheet.reset_dimensions()  # Some writers state a wrong size, which would cut rows off.
        for number, cells in itertools.islice(enumerate(sheet.values, 1), after, None):
            # Formatting leaves empty rows below the data, and those are no rows.
            if is_blank(cells):
                blanks = range(blanks.start if blanks else number, number + 1)
                continue
            yield from ((blank, [""]) for blank in blanks)
            yield number, list(map(_unescaped, cells))
            blanks = range(0)


def read_workbook(path: Path, name: str, options: TableOptions) -> Table:
    with _opened(path, name) as file:
        _check_cells(file, name)
        titles = [sheet.title for sheet in _load(file).worksheets]
    if options.sheet and options.sheet not in titles:
        raise unknown("sheet", options.sheet, titles)
    titles = [options.sheet] if options.sheet else titles

    headers = {t: find_header(_sheet_rows(path, name, t), options, is_sheet=True) for t in titles}
    found = {title: header for title, header in headers.items() if header}
    require(
        len(found) < 2,
        f"{name} has texts in the sheets {list(found)}. Name one as data.sheet or --sheet.",
    )
    title = next(iter(found), titles[0])
    if others := [t for t in titles if t != title and next(_sheet_rows(path, name, t), None)]:
        logging.getLogger(__name__).warning("%s: not reading the sheets %s.", name, others)
    header = found.get(title) or Header(*next(_sheet_rows(path, name, title), (1, [])))
    return table_below(
        f"{name}, sheet {title!r}",
        header,
        lambda _: _sheet_rows(path, name, title, header.number),
        options,
        "row",
    )
