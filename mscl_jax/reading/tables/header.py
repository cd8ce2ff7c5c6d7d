"""Finds the header of a sheet of cells, below any title, and fits the rows to it."""

import collections
import itertools
import logging
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from mscl_jax.data.names import cell_text
from mscl_jax.reading.tables.damage import Damage
from mscl_jax.reading.tables.table import Row, Table, TableOptions, is_blank

_logger = logging.getLogger(__name__)
HEADER_SEARCH_ROWS = 50


class Header(NamedTuple):
    number: int  # Of the last line or row above the data.
    cells: list[Any]
    is_in_file: bool = True  # If not, the cells are the columns' positions.


def names_label(cells: list[Any], options: TableOptions) -> bool:
    return bool(options.named_columns("label", [cell_text(cell) for cell in cells]))


def find_header(
    rows: Iterator[Row], options: TableOptions, is_sheet: bool = False
) -> Header | None:
    """`is_sheet` says that a row may leave out its last cells, if they are empty."""
    top = list(itertools.islice(rows, HEADER_SEARCH_ROWS))
    named = _named_header(top, options)
    if not options.positions("text") or (named and _has_numbers_as_names(named, options)):
        return named
    return _header_by_position(top, options, is_sheet)


def _named_header(top: list[Row], options: TableOptions) -> Header | None:
    """A row that names a text column, with nothing above it that could be data."""
    found, widest, is_after_gap = None, 0, False
    for number, cells in top:
        width, has_label = sum(not is_blank([c]) for c in cells), names_label(cells, options)
        # A title with a comma in it can be as wide as the header.
        is_below_titles = width > widest or (has_label and is_after_gap and found is None)
        if is_below_titles and options.is_header(cells):
            if has_label or (width > 1 and found is None):
                return Header(number, cells)
            found = found or Header(number, cells)  # One word may be a title itself.
        widest, is_after_gap = max(widest, width), width == 0
    return found


def _has_numbers_as_names(header: Header, options: TableOptions) -> bool:
    """As pandas heads unnamed columns. A row of data has words where the text is said to be."""
    names = [cell_text(cell).strip() for cell in header.cells]
    if options.positions("label") and not names_label(names, options):
        return False
    texts = [names[at] for at in options.positions("text") if at < len(names)]
    return all(not text or text.isdecimal() for text in texts)


def _header_by_position(top: list[Row], options: TableOptions, is_sheet: bool) -> Header | None:
    texts, labels = options.positions("text"), options.positions("label")

    def holds_data(cells: list[Any]) -> bool:
        return len(cells) > max(texts + labels) and not any(
            is_blank([cells[at] for at in columns]) for columns in [texts, labels] if columns
        )

    def is_title(cells: list[Any]) -> bool:
        is_narrow = len(cells) <= max(texts + labels)
        return is_narrow or (bool(labels) and is_blank([cells[at] for at in texts]))

    filled = [index for index, (_, cells) in enumerate(top) if holds_data(cells)]
    if not filled:
        return None
    (number, first), usual = top[filled[0]], TableOptions()
    is_header = usual.is_header([first[at] for at in texts]) or (
        names_label([first[at] for at in labels], usual) if labels else names_label(first, options)
    )
    # A real label may be a word such as "target", and would then come again.
    if is_header and not any(top[i][1][at] == first[at] for i in filled[1:] for at in labels):
        return Header(number, first)
    widths = collections.Counter(len(top[index][1]) for index in filled)
    width = max(widths) if is_sheet else widths.most_common(1)[0][0]
    # A row with a text is data, whose empty label is then refused. Without labels, a row with a
    # blank text cannot be told from a title, and is kept.
    titles = list(itertools.takewhile(lambda row: is_title(row[1]), top[: filled[0]]))
    return Header(titles[-1][0] if titles else 0, list(map(str, range(width))), is_in_file=False)


def table_below(
    name: str,
    header: Header,
    read: Callable[[Damage], Iterator[Row]],
    options: TableOptions,
    unit: str,
) -> Table:
    """`read` gives the rows after the header. Unnamed columns on the right are left out."""
    names = [cell_text(cell) for cell in header.cells]
    while names and not names[-1].strip():
        names.pop()

    def fits(number: int, cells: list[Any]) -> bool:
        is_short = unit == "line" and len(cells) < len(names) and not is_blank(cells)
        if not is_short and is_blank(cells[len(names) :]):
            return True
        expected = "under a header of" if header.is_in_file else "where other rows have"
        breaks = sum(cell_text(cell).count("\n") for cell in cells) * (unit == "line")
        table.damage.found(
            number,
            f"{len(cells)} cells {expected} {len(names)}"
            + f", in a row that ends on line {number + breaks}" * bool(breaks),
            "Put quotes around any text that holds the separator or a line break."
            if unit == "line" and len(cells) != len(header.cells)
            else "Give every column a name.",
        )
        return False

    def rows() -> Iterator[Row]:
        for number, cells in read(table.damage):
            if len(cells) == len(names) and cells:
                yield number, cells
            # An empty line is a row with a blank text only where the text is all there is.
            elif (cells or len(names) == 1) and fits(number, cells):
                yield number, cells[: len(names)] + [""] * (len(names) - len(cells))

    table = Table(name, names, rows, options, unit, has_header=header.is_in_file)
    if header.is_in_file and header.number > 1:
        _logger.info("%s: the header is on %s %d.", name, unit, header.number)
    elif header.number and not header.is_in_file:
        _logger.warning("%s: the rows begin on %s %d.", name, unit, header.number + 1)
    return table
