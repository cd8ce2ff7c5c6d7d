"""Lists, arrays and frames as tables, so that they get the checks that a file does."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import narwhals
import numpy as np

from mscl_jax.core.errors import UserError, require
from mscl_jax.data.texts import Text
from mscl_jax.reading.tables.class_names import class_names, with_names
from mscl_jax.reading.tables.table import Row, Table, TableOptions


def frame_columns(data: Any) -> dict[Any, list[Any]] | None:
    """Of pandas, polars, Arrow or `datasets`. None for what is no frame."""
    if hasattr(data, "with_format") and hasattr(data, "shape"):
        require(
            not isinstance(data, Mapping), "Give one split of the dataset, such as data['train']."
        )
        data = data.with_format("arrow")[:]  # Its `data` would ignore a filter or a selection.
    try:
        frame = narwhals.from_native(data, pass_through=True)
    except narwhals.exceptions.DuplicateError as error:
        raise UserError(f"Two of the data's columns share a name. Rename one. {error}") from None
    if isinstance(frame, narwhals.LazyFrame):
        frame = frame.collect()
    if not isinstance(frame, narwhals.DataFrame):
        return None
    columns = [list(map(_plain, column.to_list())) for column in frame.iter_columns()]
    if frame.implementation.is_pyarrow():
        columns = list(map(with_names, columns, class_names(frame.to_native().schema, "the data")))
    return dict(zip(frame.columns, columns, strict=True))


def column_cells(column: Any) -> list[Any]:
    """Plain Python values, with None for each way to be missing."""
    remedy = "Give a list or a column, such as [text] or frame['text']."
    if (columns := frame_columns(column)) is not None:
        require(len(columns) == 1, remedy)
        return next(iter(columns.values()))
    column = narwhals.from_native(column, series_only=True, pass_through=True)
    if isinstance(column, narwhals.Series):
        column = column.to_list()
    if tuple(getattr(column, "shape", ()))[1:] == (1,):
        column = np.asarray(column, object)[:, 0]
    require(
        isinstance(column, Iterable)
        and not isinstance(column, str | bytes | Mapping | set | frozenset)
        and getattr(column, "ndim", 1) == 1,
        remedy,
    )
    return list(map(_plain, column.tolist() if hasattr(column, "tolist") else column))


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    is_missing = isinstance(value, float) and math.isnan(value)
    return None if is_missing or type(value).__name__ in {"NAType", "NaTType"} else value


def table_of(data: Any, options: TableOptions) -> Table:
    if (named := frame_columns(data)) is None:
        require(
            isinstance(data, Mapping),
            "data must be a DataFrame, an Arrow table, a datasets.Dataset or a dict of columns. "
            "For a file, set data.path.",
        )
        named = {name: column_cells(column) for name, column in data.items()}
    names, columns = list(named), list(named.values())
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
    """From tuples of two texts, or from an array or a frame of two columns."""
    if (columns := frame_columns(pairs)) is not None:
        pairs = list(zip(*columns.values(), strict=True))
    is_array = getattr(pairs, "ndim", 1) == 2
    rows = np.asarray(pairs, object).tolist() if is_array else column_cells(pairs)
    for number, row in enumerate(rows):
        require(
            isinstance(row, list | tuple) and len(row) == 2,
            f"The data, row {number}: this model reads pairs. Give each as (text, text).",
        )
    return {name: [row[side] for row in rows] for side, name in enumerate(["text", "pair"])}


def texts_of(data: Any, are_pairs: bool = False, trained_columns: Sequence[str] = ()) -> list[Text]:
    """`trained_columns` are a model's text column, or its two. A frame with any is read by name."""
    text_column, pair_column = [*trained_columns, "", ""][:2]
    options = TableOptions(pair_column=pair_column, trained_text_column=text_column)
    columns = frame_columns(data) if text_column or pair_column else None
    if not (columns and _names_any(options, list(map(str, columns)))):
        columns = pair_columns(data) if are_pairs else {"text": data}
        options = TableOptions(pair_column="pair" * are_pairs)
    table = table_of(columns, options)
    return [table.text(number, cells) for number, cells in table.rows()]


def _names_any(options: TableOptions, header: list[str]) -> bool:
    has_first = any(one.text_column for one in options.for_each_text(header))
    has_second = options.pair_column and options.named_columns("pair", header)
    return has_first or bool(has_second and options.is_header(header))
