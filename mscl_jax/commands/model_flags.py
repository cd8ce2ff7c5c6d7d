"""The flags that name a model and a table for it. Only a model that needs JAX imports it."""

import argparse
import logging
from collections.abc import Collection

from mscl_jax.core.errors import require
from mscl_jax.core.hardware import Precision, check_gpu_libraries
from mscl_jax.core.process import configure_jax
from mscl_jax.core.storage import locate
from mscl_jax.data.examples import Examples
from mscl_jax.data.label_map import parse_label_map
from mscl_jax.data.names import tidy_name
from mscl_jax.models.label_shift import Adapting
from mscl_jax.models.loading import load_model, ready
from mscl_jax.models.predictor import Predictor
from mscl_jax.models.stored import StoredModel
from mscl_jax.reading.labelled import labelled_examples
from mscl_jax.reading.layouts.file_names import ONLY_DOMAIN
from mscl_jax.reading.tables.reading import open_table
from mscl_jax.reading.tables.table import Table, TableOptions, column_key

_COLUMNS = {
    "text": "the texts; several names with commas are joined",
    "label": "the right answers",
    "domain": "where each text comes from, such as its product",
    "split": "marks rows as train, validation or test",
    "pair": "the second text, if each row is a pair",
    "weight": "how much each row counts",
}


def add_input_flags(
    parser: argparse.ArgumentParser, roles: list[str], optional_use: str = ""
) -> None:
    words = optional_use or "a table, or - for standard input"
    parser.add_argument("--input", required=not optional_use, help=words)
    columns = "Give a column's name. In a file with no header, give its position from 0."
    add = parser.add_argument_group("reading the table", columns).add_argument
    for role in roles:
        add(f"--{role}-column", default="", metavar="NAME", help=_COLUMNS[role])
    if "label" in roles:
        add("--label-map", default="", help="rename or merge labels, as in 1:bad,2:bad,5:good")
        add("--label-separator", default="", help="what joins several labels in one cell")
        if "split" not in roles:
            parser.set_defaults(split_column="none")
    add("--encoding", default="", help="such as cp1252, if accents come out wrong")
    add("--sheet", default="", help="which sheet of a workbook to read")
    add("--skip-damaged-lines", action="store_true", help="list bad lines and go on without them")


def add_model_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--model", required=True, help="a model/ folder or an ONNX export, local or gs://"
    )
    parser.add_argument(
        "--precision",
        choices=list(map(str, Precision)),
        default="auto",
        help="auto is the fastest that the device has",
    )
    parser.add_argument(
        "--adapt", action="store_true", help="first adjust the model to the input's own texts"
    )


def open_model(options: argparse.Namespace) -> tuple[StoredModel, Predictor]:
    """The model that `add_model_flags` names, and how it is to predict."""
    check_gpu_libraries()
    if (model := load_model(locate(options.model))).uses_devices:
        configure_jax()
    model = ready(model, Precision(options.precision))
    return model, Adapting.of(model, model.profile) if options.adapt else model


def read_labelled(options: argparse.Namespace, model: StoredModel) -> Examples:
    require(options.label_column != "none", "This needs labels. Name their --label-column.")
    return read_examples(options, model, needs_labels=True)


def read_examples(options: argparse.Namespace, model: StoredModel, needs_labels: bool) -> Examples:
    """As the model's own table was read, wherever the flags do not say otherwise."""
    with open_table(options.input, settings := table_options(options, model)) as table:
        for role in ["label", "domain", "split"]:
            trained = model.reading.get(field := f"{role}_column", "")
            if not settings.named(role) and _has_columns(table, role, trained):
                setattr(settings, field, trained)
        settings.label_separator = settings.label_separator or model.reading.get(
            "label_separator", ""
        )
        if not (needs_labels or settings.label_column or table.find("label") is not None):
            settings.label_column = "none"
        label_map = options.label_map or model.reading.get("label_map", "")
        if label_map and not (options.label_map or settings.multi_label or settings.has_no_labels):
            _refuse_mapped_labels(table, label_map, model.task.labels)
        examples = labelled_examples(
            [(table, ONLY_DOMAIN, "")],
            is_case_sensitive=True,
            label_map="" if label_map == "none" else label_map,
            known_labels=model.task.labels,
        )
    require(len(examples) > 0, f"{table.name} has no rows.")
    return examples


def _refuse_mapped_labels(table: Table, label_map: str, known: Collection[str]) -> None:
    at, mapping = table.column("label"), parse_label_map(label_map)
    found = {tidy_name(cells[at]) for _, cells in table.rows()} - {""}
    is_changed = any(mapping.get(name, name) != name for name in found)
    require(
        not (is_changed and found <= set(known) and found & set(mapping.values()) - mapping.keys()),
        f"The model was trained with the label map {label_map}, and these labels look mapped "
        "already. Give --label-map=none if they are, or else that map.",
    )


def _has_columns(table: Table, role: str, names: str) -> bool:
    if names == "none":
        return role != "label"
    header = set(map(column_key, table.header))
    each = map(column_key, names.split(","))
    return bool(names) and (column_key(names) in header or header.issuperset(each))


def warn_if_unrecorded(model: StoredModel) -> None:
    if not model.trained_on.is_whole:
        logging.getLogger("mscl_jax").warning(
            "This model has no whole record of its training texts, so none can be left out here. "
            "Give only rows that it has not trained on."
        )


def table_options(options: argparse.Namespace, bundle: StoredModel) -> TableOptions:
    """For the input of that model. Its text columns are by default those that it trained on."""
    given = TableOptions.of(options)
    given.multi_label, given.trained_text_column = bundle.task.is_multi_label, bundle.text_column
    require(
        bool(bundle.pair_columns) or not given.pair_column,
        "This model reads single texts. Leave out --pair-column.",
    )
    if bundle.pair_columns and not given.pair_column:
        given.text_column = given.text_column or bundle.pair_columns[0]
        given.pair_column = bundle.pair_columns[1]
    return given
