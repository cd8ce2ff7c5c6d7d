"""A table in which only some rows have a label, or none. The others get an empty one."""

import dataclasses
from collections.abc import Callable, Collection, Iterator
from typing import Any

import numpy as np

from mscl_jax.data.examples import Example, Examples, Place
from mscl_jax.data.names import cell_text, tidy_name, without_decimal_comma
from mscl_jax.reading.labelled import labelled_examples
from mscl_jax.reading.labels.label_lists import listed_labels
from mscl_jax.reading.layouts.file_names import ONLY_DOMAIN
from mscl_jax.reading.tables.table import Row, Table, is_blank


def is_labelled(examples: Examples) -> np.ndarray:
    """An empty set of labels is an answer too."""
    return np.array([label != "" for label in examples.labels], bool)


def partly_labelled(table: Table, label_map: str, known_labels: Collection[str]) -> Examples:
    """In the table's order."""
    lacks_label = _test_for_no_label(table, known_labels)

    def labelled_rows() -> Iterator[Row]:
        return (row for row in table.rows() if not lacks_label(row[1]))

    _, domain_at = table.pair_columns, table.find("domain")
    examples = Examples.of(
        Example(
            table.text(number, cells),
            "",
            ONLY_DOMAIN
            if domain_at is None
            else without_decimal_comma(tidy_name(cells[domain_at])),
            place=Place(table.name, table.unit, number),
        )
        for number, cells in table.rows()
        if lacks_label(cells) and not is_blank(cells)
    )
    if next(labelled_rows(), None):
        part = dataclasses.replace(table, rows=labelled_rows), ONLY_DOMAIN, ""
        examples += labelled_examples([part], True, label_map, known_labels)
    else:
        table.damage.report()
    return examples[np.argsort([place.number for place in examples.places], kind="stable")]


def label_columns(table: Table, known_labels: Collection[str]) -> list[int]:
    options = table.options
    if options.has_no_labels:
        return []
    if not options.multi_label or options.named_columns("label", table.header):
        return [] if (at := table.find("label")) is None else [at]
    names = [name.strip() for name in options.label_column.split(",") if name.strip()]
    each = [dataclasses.replace(options, label_column=name) for name in names]
    return [dataclasses.replace(table, options=one).column("label") for one in each] or [
        at for at, name in enumerate(table.header) if tidy_name(name) in known_labels
    ]


def _test_for_no_label(table: Table, known_labels: Collection[str]) -> Callable[[list[Any]], bool]:
    columns = label_columns(table, known_labels)

    def is_empty(cells: list[Any]) -> bool:
        return is_blank([cells[at] for at in columns])

    if table.options.multi_label:
        # A blank says that no label applies, unless the table has another way to say that.
        filled = [[cells[at] for at in columns] for _, cells in table.rows() if not is_empty(cells)]
        if filled and not any(map(_says_none, filled)):
            return lambda cells: False
    return is_empty


def _says_none(cells: list[Any]) -> bool:
    if cells[1:]:
        return any(cell_text(cell).strip().casefold() in {"0", "false", "no"} for cell in cells)
    return listed_labels(cells[0]) == []
