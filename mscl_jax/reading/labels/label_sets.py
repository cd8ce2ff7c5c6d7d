"""Reads several labels for each text: from lists, from joined strings, or from a column each."""

import collections
import dataclasses
import functools
import logging
import re
from collections.abc import Collection
from typing import Any

import numpy as np

from mscl_jax.core.errors import UserError, require, unknown
from mscl_jax.data.examples import Examples, Place
from mscl_jax.data.label_map import parse_label_map, renamed
from mscl_jax.data.labels import Label, LabelSet, count_names, names_in, unknown_in
from mscl_jax.data.names import tidy_name, without_decimal_comma
from mscl_jax.reading.labels import label_lists
from mscl_jax.reading.tables.table import Table, flags_for

_logger = logging.getLogger(__name__)
_YES = {"1", "true", "yes", "y", "x", "wahr", "vrai", "verdadero"}
_NO = {"", "0", "false", "no", "n", "falsch", "faux", "falso"}
_POSITION_MARK = re.compile(r"[01]\.?|-1\.?|0\.\d+|true|false|null|none|nan|")


def _mark(cell: Any) -> str:
    return without_decimal_comma(tidy_name(cell)).casefold()


class SetColumns:
    """Where one table keeps its labels."""

    def __init__(self, table: Table, known: Collection[str], taken: Collection[int | None]) -> None:
        """`taken` are the columns that have another use."""
        self._table, options = table, table.options
        names = [name.strip() for name in options.label_column.split(",") if name.strip()]
        if len(names) > 1 and not options.named_columns("label", table.header):
            each = (dataclasses.replace(options, label_column=name) for name in names)
            self.columns = [dataclasses.replace(table, options=one).column("label") for one in each]
        elif options.label_column or options.candidates("label", table.header):
            self.columns = [table.column("label")]
        else:
            self.columns, names = _marked_columns(table, known, taken), ["", ""]
        self._names = [tidy_name(table.header[at]) for at in self.columns] if names[1:] else []
        # A model's labels that have no column here.
        self._unmarked = set(known) - set(self._names) if self._names else set()

    def read(self, cells: list[Any], place: Place) -> Label:
        """A plain cell is left for `split_joined`."""
        if (marks := self._marks(cells)) is not None:
            return self._marked(marks, place)
        _refuse_positions(cell := cells[self.columns[0]], place)
        if (listed := label_lists.listed_labels(cell)) is not None:
            return LabelSet.of(listed)
        require(
            not isinstance(cell, list | tuple | set),
            f"{place}: each label in a list must be one value: {str(cell)[:200]}.",
        )
        return tidy_name(cell)

    def _marks(self, cells: list[Any]) -> dict[str, Any] | None:
        """Each label's cell, if the row has a column or a key for each."""
        if self._names:
            return {name: cells[at] for name, at in zip(self._names, self.columns, strict=True)}
        cell = cells[self.columns[0]]
        return {tidy_name(k): v for k, v in cell.items()} if isinstance(cell, dict) else None

    @functools.cached_property
    def _denied(self) -> set[str]:
        """The labels that the table ever says no to. For the others, a blank is how it says so."""
        rows = (self._marks(cells) or {} for _, cells in self._table.rows())
        return {name for row in rows for name, cell in row.items() if _mark(cell) in _NO - {""}}

    def _marked(self, marks: dict[str, Any], place: Place) -> LabelSet:
        read = {name: mark for name, cell in marks.items() if (mark := _mark(cell))}
        for name, mark in read.items():
            if mark not in _YES and mark not in _NO:
                raise UserError(
                    f"{place}: the label {name!r} is marked {str(marks[name])[:80]!r}. Write 1 "
                    "where a text has a label, 0 where it has not, and nothing if that is unknown."
                )
        given = (name for name, mark in read.items() if mark in _YES)
        return LabelSet.of(given, self._denied - read.keys() | self._unmarked)


def _refuse_positions(cell: Any, place: Place) -> None:
    """A mark or a score for each label in turn, which would be read as the labels 0 and 1."""
    items = re.split(r"[\s,;|]+", cell.strip("[]() ")) if isinstance(cell, str) else cell
    if not isinstance(items, list | tuple) or len(items) < 2:
        return
    marks = [_mark(item).strip("'\"") for item in items]
    if all(map(_POSITION_MARK.fullmatch, marks)) and (
        len(set(marks)) < len(marks) or any(mark.strip("0.") not in {"", "1"} for mark in marks)
    ):
        raise UserError(
            f"{place}: {str(cell)[:80]} looks like a multi-hot list, with a mark for each label in "
            "turn, and names no label. List the names of the labels that apply, or give each "
            "label a column of 1 and 0."
        )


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
    plain = {cell for cell in cells if isinstance(cell, str)} - set(known)
    if not separator:
        separator = label_lists.guess_separator(plain, known)
        if separator:
            _logger.info("Labels are split at %r. data.label_separator changes that.", separator)

    def as_set(cell: Label) -> LabelSet:
        if isinstance(cell, LabelSet):
            return cell
        is_joined = cell in plain and separator not in {"", "none"}
        return LabelSet.of(map(tidy_name, cell.split(separator)) if is_joined else [cell])

    return _without_unmarked(renamed(examples, {cell: as_set(cell) for cell in cells}))


def _without_unmarked(examples: Examples) -> Examples:
    """Counts the unknown marks. A row that has no others says nothing."""
    unknown = {label: set(unknown_in(label)) for label in set(examples.labels)}
    if not (count := sum(len(unknown[label]) for label in examples.labels)):
        return examples
    names = set(count_names(examples.labels)).union(*unknown.values())
    is_kept = np.array([unknown[label] != names for label in examples.labels], bool)
    dropped = "" if is_kept.all() else f" {(~is_kept).sum()} rows have no others, and are left out."
    _logger.warning(
        "%d marks are blank for labels that are elsewhere marked no, or have no column. They count "
        "as unknown, and enter no loss or score.%s",
        count, dropped,
    )  # fmt: skip
    return examples[is_kept]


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
        label: LabelSet.of(
            (mapping.get(name, name) for name in names_in(label)),
            (mapping.get(name, name) for name in unknown_in(label)),
        )
        for label in set(examples.labels)
    }
    return renamed(examples, mapped)
