"""Reads several labels for each text: from lists, from joined strings, or from a column each."""

import collections
import dataclasses
import logging
from collections.abc import Collection
from typing import Any

import numpy as np

from mscl_jax.data import label_lists
from mscl_jax.data.examples import JOINT, Examples, Place, as_label_set, count_names
from mscl_jax.data.label_map import parse_label_map, renamed
from mscl_jax.data.names import tidy_name, without_decimal_comma
from mscl_jax.data.tables.table import Table, flags_for
from mscl_jax.errors import UserError, require, unknown

_logger = logging.getLogger(__name__)
_YES = {"1", "true", "yes", "y", "x", "wahr", "vrai", "verdadero"}
_NO = {"", "0", "false", "no", "n", "falsch", "faux", "falso"}


def _mark(cell: Any) -> str:
    return without_decimal_comma(tidy_name(cell)).casefold()


class SetColumns:
    """Where one table keeps its labels."""

    def __init__(self, table: Table, known: Collection[str], taken: Collection[int | None]) -> None:
        """`taken` are the columns that have another use."""
        options = table.options
        names = [name.strip() for name in options.label_column.split(",") if name.strip()]
        if len(names) > 1 and not options.named_columns("label", table.header):
            each = (dataclasses.replace(options, label_column=name) for name in names)
            self.columns = [dataclasses.replace(table, options=one).column("label") for one in each]
        elif options.label_column or options.candidates("label", table.header):
            self.columns = [table.column("label")]
        else:
            self.columns, names = _marked_columns(table, known, taken), ["", ""]
        self._names = [tidy_name(table.header[at]) for at in self.columns] if names[1:] else []

    def read(self, cells: list[Any], place: Place) -> str:
        """A list gets a leading joint, which tells `split_joined` to leave its labels whole."""
        values = [cells[at] for at in self.columns]
        if self._names:
            return _marked(dict(zip(self._names, values, strict=True)), place)
        if isinstance(cell := values[0], dict):
            return _marked(cell, place)
        if (listed := label_lists.listed_labels(cell)) is not None:
            return JOINT + as_label_set(listed)
        require(
            not isinstance(cell, list | tuple | set),
            f"{place}: each label in a list must be one value: {str(cell)[:200]}.",
        )
        return tidy_name(cell)


def _marked(marks: dict[Any, Any], place: Place) -> str:
    for name, cell in marks.items():
        if _mark(cell) not in _YES and _mark(cell) not in _NO:
            raise UserError(
                f"{place}: the label {name!r} is marked {str(cell)[:80]!r}. Write 1 where a text "
                "has a label and 0 where it has not, or drop the row."
            )
    return JOINT + as_label_set(tidy_name(n) for n, cell in marks.items() if _mark(cell) in _YES)


def _marked_columns(table: Table, known: Collection[str], taken: Collection[Any]) -> list[int]:
    """Those that are named as a model's labels, or else those that hold only yes and no."""
    free = [at for at, name in enumerate(table.header) if at not in taken and name.strip()]
    found = [at for at in free if tidy_name(table.header[at]) in known]
    if not known:
        marks: dict[int, collections.Counter[bool]] = {at: collections.Counter() for at in free}
        for _, cells in table.rows():
            for at in free:
                if mark := _mark(cells[at]):
                    marks[at][mark in _YES or mark in _NO] += 1
        # A column with a few other values is taken, so that they are refused and it is not lost.
        found = [at for at in free if marks[at][True] > 2 * marks[at][False]]
    require(
        len(found) > 1,
        f"{table.name} has no column of labels; its header is {str(table.header)[:300]}. Name it "
        f"in {flags_for('label')}, or name a column for each label there, with commas between.",
    )
    _logger.info("%s: the labels are the columns %s.", table.name, [table.header[a] for a in found])
    return found


def split_joined(examples: Examples, separator: str, known: Collection[str]) -> Examples:
    """From what `SetColumns.read` gives to label sets."""
    cells = set(examples.labels)
    plain = {cell for cell in cells if not cell.startswith(JOINT)} - set(known)
    if not separator:
        separator = label_lists.guess_separator(plain, known)
        if separator:
            _logger.info("Labels are split at %r. data.label_separator changes that.", separator)

    def as_set(cell: str) -> str:
        if cell not in plain or separator in {"", "none"}:
            return cell.removeprefix(JOINT)
        return as_label_set(map(tidy_name, cell.split(separator)))

    return renamed(examples, {cell: as_set(cell) for cell in cells})


def map_label_sets(examples: Examples, text: str, needs_every_label: bool) -> Examples:
    """`data.label_map`. A label that is dropped leaves its rows, which may have others."""
    if not (mapping := parse_label_map(text)):
        return examples
    counts = count_names(examples.labels)
    if needs_every_label and (absent := [old for old in mapping if old not in counts]):
        raise unknown("label in data.label_map", absent[0], counts)
    lines = [f"{o!r} -> {repr(n) if n else 'dropped'}: {counts[o]}" for o, n in mapping.items()]
    _logger.warning("data.label_map keeps every row.\n  %s", "\n  ".join(lines))
    mapped = {
        label: as_label_set(mapping.get(name, name) for name in label.split(JOINT))
        for label in set(examples.labels)
    }
    return renamed(examples, mapped)


def rarest_labels(labels: np.ndarray) -> np.ndarray:
    """Each row's rarest label, by which sets are stratified: most whole sets are too rare."""
    if not any(JOINT in label for label in set(labels)):
        return labels
    counts = count_names(labels)
    rarest = {label: min(label.split(JOINT), key=counts.__getitem__) for label in set(labels)}
    return np.array([rarest[label] for label in labels], object)
