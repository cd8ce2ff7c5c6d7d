"""Lists, arrays and DataFrames as tables, so that they get the checks that a file does."""

import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from mscl_jax.data.tables.table import Row, Table, TableOptions
from mscl_jax.errors import UserError, require


def column_cells(column: Any) -> list[Any]:
    """Plain Python values, with None for each way to be missing."""
    if tuple(getattr(column, "shape", ()))[1:] == (1,):
        column = np.asarray(column, object)[:, 0]
    require(
        isinstance(column, Iterable)
        and not isinstance(column, str | bytes | Mapping | set | frozenset)
        and getattr(column, "ndim", 1) == 1,
        "Give a list or a column, such as [text] or frame['text'].",
    )
    return list(map(_plain, column.tolist() if hasattr(column, "tolist") else column))


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    is_missing = isinstance(value, float) and math.isnan(value)
    return None if is_missing or type(value).__name__ in {"NAType", "NaTType"} else value


def table_of(data: Any, options: TableOptions) -> Table:
    is_table = isinstance(data, Mapping) or hasattr(data, "columns")
    require(is_table, "data must be a DataFrame or a dict of columns. For a file, set data.path.")
    names = list(getattr(data, "columns", data))
    columns = [column_cells(data[name]) for name in names]
    require(len(set(map(len, columns))) == 1, "The data's columns differ in length.")

    def rows() -> Iterator[Row]:
        for number, cells in enumerate(map(list, zip(*columns, strict=True))):
            # A table's empty rows are no rows, but a list of texts needs an answer for each.
            sides = [side for side in [table.text_columns, table.pair_columns] if side]
            is_empty_row = len(cells) > len(sides) and all(cell is None for cell in cells)
            if not is_empty_row and any(all(cells[at] is None for at in side) for side in sides):
                raise UserError(
                    f"{table.place(number)}: the text is missing (None or NaN). Drop it, or make "
                    "it blank with fillna(''). pandas keeps texts such as NA if it is given "
                    "keep_default_na=False."
                )
            yield number, cells

    table = Table("The data", list(map(str, names)), rows, options, "row")
    return table


def pair_columns(pairs: Any) -> dict[str, list[Any]]:
    """From tuples of two texts, or from an array or a DataFrame of two columns."""
    is_array = getattr(pairs, "ndim", 1) == 2
    rows = np.asarray(pairs, object).tolist() if is_array else column_cells(pairs)
    for number, row in enumerate(rows):
        require(
            isinstance(row, list | tuple) and len(row) == 2,
            f"The data, row {number}: this model reads pairs. Give each as (text, text).",
        )
    return {name: [row[side] for row in rows] for side, name in enumerate(["text", "pair"])}


def texts_of(column: Any, are_pairs: bool = False) -> list[str]:
    options = TableOptions(pair_column="pair" * are_pairs)
    table = table_of(pair_columns(column) if are_pairs else {"text": column}, options)
    return [table.text(number, cells) for number, cells in table.rows()]
