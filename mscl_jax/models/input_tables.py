"""Reads a table for a model as its own table was read, wherever the user does not say otherwise."""

import dataclasses
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

import numpy as np

from mscl_jax.core.errors import require
from mscl_jax.data.config import DataConfig
from mscl_jax.data.examples import Examples
from mscl_jax.data.label_map import parse_label_map
from mscl_jax.data.labels import count_names
from mscl_jax.data.names import tidy_name
from mscl_jax.models.stored import StoredModel
from mscl_jax.reading.partly_labelled import is_labelled, partly_labelled
from mscl_jax.reading.tables.table import Row, Table, TableOptions, column_key
from mscl_jax.reading.tables.writing import escape_formula

CHANCE_COLUMN = "pick_chance"


class InputRows(NamedTuple):
    examples: Examples  # A row with no label has an empty one.
    chances: np.ndarray | None = None  # Of picked rows: that which each had to be drawn.


def options_for(model: StoredModel, given: TableOptions) -> TableOptions:
    """Its text columns are by default those that the model trained on."""
    given.multi_label, given.trained_text_column = model.task.is_multi_label, model.text_column
    require(
        bool(model.pair_columns) or not given.pair_column,
        "This model reads single texts. Leave out --pair-column.",
    )
    if model.pair_columns and not given.pair_column:
        given.text_column = given.text_column or model.pair_columns[0]
        given.pair_column = model.pair_columns[1]
    return given


def read_rows(model: StoredModel, table: Table, label_map: str = "") -> InputRows:
    """`table` was opened with `options_for` the model."""
    settings, labels = table.options, model.task.labels
    for role in ["label", "domain", "split", "weight"]:
        trained = model.reading.get(field := f"{role}_column", "")
        if not settings.named(role) and _has_columns(table, role, trained):
            setattr(settings, field, trained)
    settings.label_separator = settings.label_separator or model.reading.get("label_separator", "")
    mapping = label_map or model.reading.get("label_map", "")
    if mapping and not (label_map or settings.multi_label):
        _refuse_mapped_labels(table, mapping, labels)
    if was_picked := CHANCE_COLUMN in table.header:
        settings.weight_column, table = CHANCE_COLUMN, _without_apostrophes(table)
    examples = partly_labelled(table, "" if mapping == "none" else mapping, labels)
    require(len(examples) > 0, f"{table.name} has no rows.")
    _refuse_respelt(count_names(examples.labels), labels)
    if not was_picked:
        _refuse_doubtful_blanks(model, examples)
        return InputRows(examples)
    chances = examples.weights.astype(float)
    require(
        bool(((chances > 0) & (chances <= 1)).all()),
        f"{table.name}: {CHANCE_COLUMN} must be as --pick wrote it. Restore it, or delete it.",
    )
    return InputRows(dataclasses.replace(examples, weights=np.ones(len(chances), object)), chances)


def data_config(model: StoredModel) -> DataConfig:
    """The settings by which its own table was read."""
    text_column, pair_column = model.pair_columns or (model.text_column, "")
    settings: dict[str, Any] = model.reading | {"multi_label": model.task.is_multi_label}
    return DataConfig(
        text_column=text_column, pair_column=pair_column, case_sensitive_names=True, **settings
    )


def read_old_rows(model: StoredModel, path: str) -> Examples:
    """From the table, folder or glob that it was trained on."""
    from mscl_jax.reading.loading import load_examples

    return load_examples(dataclasses.replace(data_config(model), path=path))


def _without_apostrophes(table: Table) -> Table:
    """Those that kept a spreadsheet from running the picked texts."""

    def restored(cell: Any) -> Any:
        return cell[1:] if isinstance(cell, str) and escape_formula(cell[1:]) == cell else cell

    def rows() -> Iterator[Row]:
        return ((number, list(map(restored, cells))) for number, cells in table.rows())

    return dataclasses.replace(table, rows=rows)


def _refuse_mapped_labels(table: Table, label_map: str, known: Collection[str]) -> None:
    if (at := table.find("label")) is None:
        return
    mapping = parse_label_map(label_map)
    found = {tidy_name(cells[at]) for _, cells in table.rows()} - {""}
    is_changed = any(mapping.get(name, name) != name for name in found)
    require(
        not (is_changed and found <= set(known) and found & set(mapping.values()) - mapping.keys()),
        f"The model was trained with the label map {label_map}, and these labels look mapped "
        "already. Give --label-map=none if they are, or else that map.",
    )


def _refuse_respelt(found: Collection[str], known: Collection[str]) -> None:
    folded = set(map(str.casefold, known))
    respelt = sorted(name for name in found if name not in known and name.casefold() in folded)
    require(
        not respelt,
        f"The labels {respelt} differ in case from the model's, which are {sorted(known)[:20]}.",
    )


def _refuse_doubtful_blanks(model: StoredModel, examples: Examples) -> None:
    """With several labels a text, a blank may mean none, or that nobody has looked yet."""
    if not (model.task.is_multi_label and model.held_out and is_labelled(examples).all()):
        return
    found = np.mean(~examples.labels.astype(bool))
    usual = np.mean(~model.task.marks(model.held_out.targets).any(axis=1))
    require(
        len(examples) < 20 or found < (1 + usual) / 2 or found == 1,
        f"{found:.0%} of the rows have no label, against {usual:.0%} of the model's sources. If "
        "they are yet to be labelled, write [] for a text to which no label applies, or keep the "
        "labelled rows in a table of their own. If not, write [] in all of them.",
    )


def _has_columns(table: Table, role: str, names: str) -> bool:
    if names == "none":
        return role != "label"
    header = set(map(column_key, table.header))
    each = map(column_key, names.split(","))
    return bool(names) and (column_key(names) in header or header.issuperset(each))
