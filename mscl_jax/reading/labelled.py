"""From tables to examples. Every way to give labelled data passes through the checks here."""

import collections
import logging
import math
import re
from collections.abc import Collection, Iterable, Iterator
from typing import Any

import numpy as np

from mscl_jax.core.errors import UserError, require
from mscl_jax.core.progress import tracked
from mscl_jax.data.examples import Example, Examples, Place
from mscl_jax.data.label_map import map_labels, parse_label_map
from mscl_jax.data.labels import names_in
from mscl_jax.data.names import (
    SPREADSHEET_ERROR,
    cell_text,
    first_places,
    number_in,
    refuse_near_namesakes,
    tidy_name,
    without_decimal_comma,
)
from mscl_jax.reading.labels import label_lists
from mscl_jax.reading.labels.label_sets import SetColumns, map_label_sets, split_joined
from mscl_jax.reading.labels.placeholders import refuse_placeholders, without_unlabelled
from mscl_jax.reading.labels.score_labels import refuse_scores
from mscl_jax.reading.labels.verdicts import accepted_rows
from mscl_jax.reading.layouts.file_names import SPLITS
from mscl_jax.reading.tables.limits import MAX_BYTES
from mscl_jax.reading.tables.table import Table, TableOptions, column_key, flags_for, is_blank

_logger = logging.getLogger(__name__)
MAX_NAMES, MAX_ROWS = 10_000, 20_000_000
_LONGEST_HEADING = 40

Part = tuple[Table, str, str]  # With the domain and the split of rows that have no column for them.


def labelled_examples(
    parts: Iterable[Part],
    is_case_sensitive: bool = False,
    label_map: str = "",
    known_labels: Collection[str] = (),
) -> Examples:
    """`known_labels` are those of a model that is to be scored, and are taken as they are."""
    parts = list(parts)
    tables = {table.name: table for table, _, _ in parts}
    examples = Examples.of(tracked(_Reader(known_labels).rows(parts), "Reading"))
    options = parts[0][0].options if parts else TableOptions()
    if options.has_no_labels:
        for table in tables.values():
            table.damage.report()
        return examples
    # Whatever a label looks like, it is real if the user or the model says so.
    real = {*parse_label_map(label_map).values(), *known_labels} - {""}
    if options.multi_label:
        examples = _without_damaged_labels(examples, tables, may_be_empty=True)
        examples = split_joined(examples, options.label_separator, known_labels)
        examples = map_label_sets(without_unlabelled(examples, real), label_map, not known_labels)
    else:
        examples = map_labels(examples, label_map, needs_every_label=not known_labels)
        examples = _without_damaged_labels(without_unlabelled(examples, real), tables)
        examples = _with_whole_numbers(examples, known_labels)
    for table in tables.values():
        table.damage.report()

    labels: dict[str, Place] = {}
    for label, place in first_places(examples.labels, examples.places).items():
        labels |= {name: place for name in names_in(label) if name not in labels}
    if len(labels) > MAX_NAMES:
        raise _too_many("label", list(labels.values())[MAX_NAMES])
    if not options.multi_label:
        refuse_scores(labels, len(examples), real)
    if not is_case_sensitive:
        refuse_near_namesakes("label", labels)
        refuse_near_namesakes("domain", first_places(examples.domains, examples.places))
    if not set(labels) <= set(known_labels):
        if not options.multi_label:
            label_lists.refuse_joined_labels(labels)
        refuse_placeholders(labels, real)
    _check_first_rows(examples, tables, real)
    return examples


def _too_many(kind: str, place: Place) -> UserError:
    return UserError(
        f"{place}: more than {MAX_NAMES:,} different {kind}s, which is the limit. "
        "Is that the right column?"
        + " If the labels are scores, put them into a few ranges to make classes."
        * (kind == "label")
    )


class _Names:
    """The labels, or the domains, that have been met so far."""

    def __init__(self, kind: str, known: Collection[str] = ()) -> None:
        self._kind = kind
        self._tidied = {name: name for name in known}
        self._distinct: set[str] = set()

    def read(self, cell: Any, place: Place) -> str:
        if isinstance(cell, str) and cell in self._tidied:
            return self._tidied[cell]
        name = self._label(cell, place) if self._kind == "label" else self._single(cell, place)
        if isinstance(cell, str):
            self._tidied[cell] = name
        self._distinct.add(name)
        if len(self._distinct) > MAX_NAMES:
            raise _too_many(self._kind, place)
        return name

    def _label(self, cell: Any, place: Place) -> str:
        if (listed := label_lists.listed_labels(cell)) is None:
            return self._single(cell, place)
        if len(listed) != 1:
            raise label_lists.several_labels(place, cell)
        return listed[0]

    def _single(self, cell: Any, place: Place) -> str:
        if isinstance(cell, list | tuple | set | dict):
            raise UserError(f"{place}: the {self._kind} must be one value: {str(cell)[:200]}.")
        return tidy_name(cell) if self._kind == "label" else without_decimal_comma(tidy_name(cell))


class _Reader:
    """Reads each row's text, label, domain and split. A label may still be empty."""

    def __init__(self, known_labels: Collection[str]) -> None:
        self._labels, self._domains = _Names("label", known_labels), _Names("domain")
        self._known_labels = known_labels
        self._reported: set[str] = set()
        self._found_columns: dict[str, str] = {}  # Every row's place shares it.

    def rows(self, parts: list[Part]) -> Iterator[Example]:
        count = size = blank_texts = 0
        for table, domain, split in parts:
            for row in self._table_rows(table, domain, split, may_lack_labels=len(parts) > 1):
                count, size = count + 1, size + len(row.text)
                blank_texts += not str(row.text).strip()
                if count > MAX_ROWS or size > MAX_BYTES:
                    raise too_large(table.name)
                yield row
        if count and blank_texts == count:
            raise UserError(f"{table.name}: every text is blank. Is that the right column?")
        if blank_texts:
            _logger.warning("%d labelled rows have a blank text. They are kept.", blank_texts)

    def _table_rows(
        self, table: Table, table_domain: str, table_split: str, may_lack_labels: bool
    ) -> Iterator[Example]:
        has_labels = table.options.candidates("label", table.header) or table.options.multi_label
        if not (has_labels or table.options.has_no_labels or may_lack_labels):
            table.require_columns("text", "label")
        text_at = table.text_columns[0]
        self._note_columns(table, ["text", "domain", *["label"] * bool(has_labels)])
        if table.options.has_no_labels:
            yield from self._unlabelled_rows(table, table_domain)
            return
        if may_lack_labels and table_split == "test" and not has_labels:
            _logger.warning("%s is unlabelled (it has no label column): left out.", table.name)
            return
        domain_at, split_at = table.find("domain"), table.find("split")
        if split_at is None and not (
            table_split or table.options.split_column or self._known_labels
        ):
            _refuse_unnamed_splits(table, table.options.candidates("label", table.header))
        weight_at = table.column("weight") if table.options.weight_column else None
        used, sets = [*table.text_columns, *table.pair_columns, domain_at, weight_at], None
        if table.options.multi_label:
            sets = SetColumns(table, self._known_labels, [*used, split_at])
        label_columns = sets.columns if sets else [table.column("label")]
        label_at = label_columns[0]
        chosen = _unusual_columns(
            table, {"label": None if label_columns[1:] else label_at, "domain": domain_at}
        )
        if chosen and table.has_header and chosen not in self._reported:
            self._reported.add(chosen)  # Once, though a thousand files have these columns.
            _logger.info("%s: %s.", table.name, chosen)
        headings = [column_key(table.header[at]) for at in [text_at, label_at]]
        for number, cells in accepted_rows(table, [*used, *label_columns]):
            text, place = table.text(number, cells), self._place(table, number)
            if not str(text).strip() and is_blank(cells):
                continue
            if table.has_header and _repeats(headings, cells[text_at], cells[label_at]):
                _logger.warning("%s repeats the header, and is no example.", place)
                continue
            label = sets.read(cells, place) if sets else self._labels.read(cells[label_at], place)
            domain = self._domains.read(
                table_domain if domain_at is None else cells[domain_at], place
            )
            split = "" if split_at is None else cell_text(cells[split_at]).strip().lower()
            if fault := _fault("domain", domain):
                remedy = "Fill it, drop the row, or set the domain column to none."
                table.damage.found(number, fault, remedy)
            elif split and split not in SPLITS:
                table.damage.found(number, f"unknown split {split!r}", "Use train, dev or test.")
            elif (weight := 1.0 if weight_at is None else _weight(cells[weight_at])) is None:
                fault = f"the weight is {cell_text(cells[weight_at or 0])[:50]!r}"
                table.damage.found(number, fault, "Write a number that is 0 or more, as in 1.5.")
            else:
                yield Example(text, label, domain, SPLITS.get(split, table_split), place, weight)

    def _unlabelled_rows(self, table: Table, domain: str) -> Iterator[Example]:
        for number, cells in table.rows():
            if not is_blank(cells):
                place = self._place(table, number)
                yield Example(table.text(number, cells), "", domain, "train", place)

    def _note_columns(self, table: Table, roles: list[str]) -> None:
        """A later table may have a `text` beside the `review` that a model learns from."""
        for role in roles:
            name = table.other_usual_name(role)
            if self._found_columns.setdefault(role, name) != name:
                self._found_columns[role] = ""

    def _place(self, table: Table, number: int) -> Place:
        return Place(table.name, table.unit, number, self._found_columns)


def _refuse_unnamed_splits(table: Table, label_columns: Collection[int]) -> None:
    """A column such as `set` or `fold` may mark test rows, which would be trained on."""
    used = {*table.text_columns, *label_columns, table.find("domain")}
    found = {at: set[str]() for at in range(len(table.header)) if at not in used}
    for _, cells in table.rows() if found else []:
        words = {at: cell_text(cells[at]).strip().lower() for at in found}
        found = {at: found[at] | {w} for at, w in words.items() if not w or w in SPLITS}
        if not found:
            return
    for at, marks in found.items():
        require(
            len({SPLITS[mark] for mark in marks if mark}) < 2,
            f"{table.name}: the column {table.header[at]!r} marks rows as {sorted(marks - {''})}. "
            f"Name it in {flags_for('split')}, or give none there to train on all of them.",
        )


def _weight(cell: Any) -> float | None:
    # A comma is a decimal one, unless it could as well mark thousands.
    text = re.sub(r"^(\d+),(?!\d{3}$)(\d+)$|^(0),(\d+)$", r"\1\3.\2\4", cell_text(cell).strip())
    try:
        return float(text) if 0 <= float(text) < math.inf else None
    except ValueError:
        return None


def _repeats(headings: list[str], text: Any, label: Any) -> bool:
    is_short = len(text := cell_text(text)) < _LONGEST_HEADING
    return is_short and headings == [column_key(text), column_key(cell_text(label))]


def _fault(kind: str, name: str) -> str:
    if not name:
        return f"the {kind} is empty"
    is_error = name[0] == "#" and SPREADSHEET_ERROR.fullmatch(name)
    return f"the {kind} is the spreadsheet error {name}" if is_error else ""


def _without_damaged_labels(
    examples: Examples, tables: dict[str, Table], may_be_empty: bool = False
) -> Examples:
    names = {label for label in examples.labels if isinstance(label, str)}
    names -= {""} if may_be_empty else set()
    faults = {name: fault for name in names if (fault := _fault("label", name))}
    if not faults:
        return examples
    is_damaged = np.array([name in faults for name in examples.labels], bool)
    for name, place in zip(examples.labels[is_damaged], examples.places[is_damaged], strict=True):
        tables[place.table].damage.found(place.number, faults[name], "Fill it or drop the row.")
    return examples[~is_damaged]


def _with_whole_numbers(examples: Examples, known_labels: Collection[str]) -> Examples:
    """Table by table, since each may have been saved in another country."""
    if all(without_decimal_comma(name) == name for name in {*examples.labels} - {*known_labels}):
        return examples
    rows: dict[str, list[int]] = collections.defaultdict(list)
    for row, place in enumerate(examples.places):
        rows[place.table].append(row)
    for table_rows in rows.values():
        labels = examples.labels[table_rows]
        whole = label_lists.whole_numbers(first_places(labels, examples.places[table_rows]))
        examples.labels[table_rows] = [whole.get(name, name) for name in labels]
    return examples


def _check_first_rows(examples: Examples, tables: dict[str, Table], real: Collection[str]) -> None:
    """A header with unusual names, in a file whose columns were given by position."""
    if all(table.has_header for table in tables.values()):
        return
    first_rows = {place.table: row for row, place in reversed(list(enumerate(examples.places)))}
    elsewhere = collections.Counter(np.delete(examples.labels, list(first_rows.values())))
    are_numbers = all(number_in(name) is not None for name in elsewhere)
    for name, row in first_rows.items():
        label = examples.labels[row]
        if tables[name].has_header or label in elsewhere or label in real:
            continue
        message = (
            f"{examples.places[row]}: no later row has the label {label!r}. If this is a header, "
            "give the columns' names in place of their positions. If not, move the row down."
        )
        # Where other labels are as rare, this one says little.
        stands_out = 1 not in elsewhere.values() or (are_numbers and number_in(label) is None)
        require(not (elsewhere and stands_out), message)
        _logger.warning(message)


def too_large(name: str) -> UserError:
    return UserError(
        f"{name} is too large: labelled data is held in memory, up to {MAX_ROWS:,} rows and "
        f"{MAX_BYTES // 2**30} GiB. Use a sample of it."
    )


def _unusual_columns(table: Table, columns: dict[str, int | None]) -> str:
    names = {"text": " + ".join(table.header[at] for at in table.text_columns)}
    names |= {role: table.header[at] for role, at in columns.items() if at is not None}
    return ", ".join(f"{role} = {name!r}" for role, name in names.items() if name.lower() != role)
