"""CSV and TSV files."""

import collections
import csv
import dataclasses
import functools
import itertools
import logging
import math
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from mscl_jax.core.errors import UserError
from mscl_jax.reading.tables import limits
from mscl_jax.reading.tables.damage import Damage
from mscl_jax.reading.tables.decoding import find_encoding, read_lines
from mscl_jax.reading.tables.header import (
    HEADER_SEARCH_ROWS,
    Header,
    find_header,
    names_label,
    table_below,
)
from mscl_jax.reading.tables.table import Row, Table, TableOptions

_SEPARATORS = ",;\t|"
_MOST_REMEMBERED = 10_000


def read_delimited(path: Path, name: str, options: TableOptions) -> Table:
    csv.field_size_limit(limits.MAX_CELL_CHARACTERS)
    encoding = find_encoding(path, options.encoding)
    first_lines = itertools.islice(read_lines(path, encoding), HEADER_SEARCH_ROWS)
    # Cut, so that even all of them together are within the limit on a cell.
    top = [line[: limits.MAX_CELL_CHARACTERS // HEADER_SEARCH_ROWS] for line in first_lines]
    separator, header = _find_layout(top, "\t" * (".tsv" in name.lower()) + _SEPARATORS, options)
    # Someone who types a space after each comma does so in the first line too.
    first = header.cells if header.is_in_file else top[header.number].split(separator)
    is_spaced = all(cell.startswith(" ") for cell in first[1:]) and len(first) > 1

    def records(quoting: Any, damage: Damage) -> Iterator[Row]:
        reader = functools.partial(
            csv.reader,
            delimiter=separator,
            quoting=quoting,
            strict=True,
            skipinitialspace=is_spaced,
        )
        lines = itertools.islice(read_lines(path, encoding), header.number, None)
        return _records(reader, lines, header.number + 1, damage)

    def table(quoting: int) -> Table:
        return table_below(name, header, functools.partial(records, quoting), options, "line")

    quoted = table(csv.QUOTE_MINIMAL)
    # Spreadsheets quote a TSV file's cells, and scripts often do not.
    if separator == "\t" and _fit(plain := table(csv.QUOTE_NONE)) > _fit(quoted):
        return plain
    return dataclasses.replace(quoted, rows=lambda: _refusing_swallowed_rows(quoted, separator))


def _records(
    reader: Callable[[Iterator[str]], Any], lines: Iterator[str], number: int, damage: Damage
) -> Iterator[Row]:
    """A bad quote costs its own line only: the lines that it swallowed are read again."""
    again: collections.deque[str] = collections.deque()
    taken: list[str] = []

    def feed() -> Iterator[str]:
        while line := again.popleft() if again else next(lines, ""):
            if damage.may_skip:
                taken.append(line)
            yield line

    while True:
        rows, start = reader(feed()), number
        try:
            for cells in rows:
                yield number, cells
                number = start + rows.line_num
                taken.clear()
            return
        except csv.Error as error:
            if "field limit" in str(error):
                raise limits.cell_too_long(f"{damage.name}, line {number}") from error
            remedy = "Close every quote, and double any quote inside a quoted cell."
            damage.found(number, str(error), remedy)
        again.extendleft(reversed(taken[1:]))
        taken.clear()
        number += 1


def _find_layout(top: list[str], separators: str, options: TableOptions) -> tuple[str, Header]:
    def split(separator: str) -> Iterator[Row]:
        reader = csv.reader(top, delimiter=separator)
        return ((reader.line_num, cells) for cells in reader)

    def plausibility(layout: tuple[str, Header]) -> tuple[int, ...]:
        separator, (number, cells, is_in_file) = layout
        if is_in_file:
            return True, names_label(cells, options), -number, len(cells)
        regular = sum(len(row) == len(cells) for _, row in split(separator))
        # Any separator fits a single column. Of those that fit more, a comma may be the texts' own.
        return False, regular * (len(cells) > 1), separator != "," or len(cells) == 1

    found = [(s, header) for s in separators if (header := find_header(split(s), options))]
    # With no header in sight, the first line stands in, and the error will show it.
    found = found or [
        (s, Header(*next((row for row in split(s) if row[1]), (1, [])))) for s in separators
    ]
    return max(found, key=plausibility)


def _fit(table: Table) -> tuple[float, int]:
    """Greater for a way of reading that finds less damage, and then more rows."""
    try:
        count = sum(1 for _ in table.rows())
    except UserError:
        return -math.inf, 0
    return -len(table.skipped), count


def _refusing_swallowed_rows(table: Table, separator: str) -> Iterator[Row]:
    """A stray quote that a later one closes is valid CSV. Labels inside the cell give it away."""
    label = next(iter(table.options.candidates("label", table.header)), None)
    labels: set[str] = set()
    suspects: dict[str, int] = {}
    has_warned = False
    for number, cells in table.rows():
        if label is None and (inner := _rows_within(cells, separator)):
            # Two lines of a text may have a comma each, but hardly a column of numbers too.
            if any(all(map(str.isdecimal, column)) for column in zip(*inner, strict=True)):
                raise _swallowing(table.place(number))
            if not has_warned:
                has_warned = True
                logging.getLogger(__name__).warning(
                    "%s: a quoted cell holds what look like rows. Is a quote unclosed?",
                    table.place(number),
                )
        if label is not None and len(labels) < _MOST_REMEMBERED:
            labels.add(cells[label].strip())
            for column, cell in enumerate(cells):
                if ("\n" in cell or "\r" in cell) and len(suspects) < _MOST_REMEMBERED:
                    suspects.setdefault(
                        _hidden_label(cell, column, label, len(cells), separator), number
                    )
        yield number, cells
    if numbers := [suspects[found] for found in suspects.keys() & labels if found]:
        raise _swallowing(table.place(min(numbers)))


def _swallowing(place: str) -> UserError:
    return UserError(
        f"{place}: a quote opens here and seems to swallow the rows below. "
        "Close it. If that text really holds such lines, save the data as JSON Lines."
    )


def _rows_within(cells: list[str], separator: str) -> list[list[str]]:
    """The row's lines, if there are several and each has as many cells as the row."""
    lines = [line.rstrip("\r").split(separator) for line in separator.join(cells).split("\n")]
    are_rows = min(len(lines), len(cells)) > 1 and {*map(len, lines)} == {len(cells)}
    return lines if are_rows else []


def _hidden_label(cell: str, column: int, label: int, width: int, separator: str) -> str:
    """What stands where a label would, if the cell's first line break really ended a row."""
    first, second, *_ = cell.replace("\r\n", "\n").replace("\r", "\n").split("\n")
    if label > column:
        parts = first.split(separator)
        return parts[label - width].strip() if len(parts) >= width - column else ""
    parts = second.split(separator)
    return parts[label].strip() if len(parts) > column else ""
