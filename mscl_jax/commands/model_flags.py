"""The flags that name a model and a table for it. Only a model that needs JAX imports it."""

import argparse
import dataclasses

from mscl_jax.data.examples import Examples
from mscl_jax.data.labelled import ONLY_DOMAIN, labelled_examples
from mscl_jax.data.tables.reading import open_table
from mscl_jax.data.tables.table import TableOptions
from mscl_jax.errors import require
from mscl_jax.inference.label_shift import Adapting
from mscl_jax.inference.loading import load_model, ready
from mscl_jax.inference.predictor import Predictor
from mscl_jax.inference.stored import StoredModel
from mscl_jax.runtime.hardware import Precision, check_gpu_libraries
from mscl_jax.runtime.process import configure_jax
from mscl_jax.runtime.storage import locate


def add_input_flags(
    parser: argparse.ArgumentParser, roles: list[str], optional_use: str = ""
) -> None:
    words = optional_use or "a table, or - for standard input"
    parser.add_argument("--input", required=not optional_use, help=words)
    if "label" in roles:
        parser.add_argument("--label-map", default="", help="OLD:NEW,... as in data.label_map")
        parser.add_argument("--label-separator", default="", help="as in data.label_separator")
        parser.set_defaults(split_column="none")
    for role in roles:
        parser.add_argument(f"--{role}-column", default="", help="its name, or its position from 0")
    parser.add_argument("--encoding", default="", help="if it is not found rightly")
    parser.add_argument("--sheet", default="", help="of a workbook with texts in several")
    parser.add_argument("--skip-damaged-lines", action="store_true", help="and list them")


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
    with open_table(options.input, table_options(options, model)) as table:
        examples = labelled_examples(
            [(table, ONLY_DOMAIN, "")],
            is_case_sensitive=True,
            label_map=options.label_map,
            known_labels=model.task.labels,
        )
    require(len(examples) > 0, f"{table.name} has no rows.")
    return examples


def table_options(options: argparse.Namespace, bundle: StoredModel) -> TableOptions:
    """For the input of that model. A pair's columns are by default those that it trained on."""
    names = [field.name for field in dataclasses.fields(TableOptions)]
    given = TableOptions(**{name: getattr(options, name) for name in names if name in options})
    given.multi_label = bundle.task.is_multi_label
    require(
        bool(bundle.pair_columns) or not given.pair_column,
        "This model reads single texts. Leave out --pair-column.",
    )
    if bundle.pair_columns and not given.pair_column:
        given.text_column = given.text_column or bundle.pair_columns[0]
        given.pair_column = bundle.pair_columns[1]
    return given
