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
            is_empty_row = len(cells) > 1 and all(cell is None for cell in cells)
            if not is_empty_row and all(cells[at] is None for at in table.text_columns):
                raise UserError(
                    f"{table.place(number)}: the text is missing (None or NaN). Drop it, or make "
                    "it blank with fillna(''). pandas keeps texts such as NA if it is given "
                    "keep_default_na=False."
                )
            yield number, cells

    table = Table("The data", list(map(str, names)), rows, options, "row")
    return table


def texts_of(column: Any) -> list[str]:
    table = table_of({"text": column}, TableOptions())
    return [table.text(number, cells) for number, cells in table.rows()]
