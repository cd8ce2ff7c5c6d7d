"""The flags that name a model and a table for it. Only a model that needs JAX imports it."""

import argparse
import logging
import os
from contextlib import AbstractContextManager
from pathlib import Path

from mscl_jax.core.errors import UserError, require
from mscl_jax.core.hardware import Precision, check_gpu_libraries
from mscl_jax.core.process import configure_jax
from mscl_jax.core.storage import locate
from mscl_jax.models.input_tables import InputRows, options_for, read_rows
from mscl_jax.models.loading import load_model, ready
from mscl_jax.models.operating_point import describe_point, with_min_precision
from mscl_jax.models.stored import StoredModel
from mscl_jax.models.streaming import is_predictions_header
from mscl_jax.reading.tables.reading import open_table
from mscl_jax.reading.tables.table import Table, TableOptions
from mscl_jax.reading.tables.writing import check_output, written_header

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
        help="auto is the device's fastest float, or int8 on a CPU for a model that was fitted so",
    )
    parser.add_argument(
        "--adapt", action="store_true", help="first adjust the model to the input's own texts"
    )
    add_operating_flags(parser)


def add_operating_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--min-precision", type=float, help="with 0.9, give a label only where 9 in 10 are right")
    add("--positive-label", default="", help="that label (the model's own positive one)")


def at_operating_point(model: StoredModel, options: argparse.Namespace) -> StoredModel:
    if options.min_precision is None:
        require(not options.positive_label, "--positive-label goes with --min-precision.")
        return model
    model = with_min_precision(model, options.min_precision, options.positive_label)
    assert model.evidence.operating_point
    logging.getLogger("mscl_jax").info(describe_point(model.evidence.operating_point))
    return model


def open_model(name: str, precision: str = Precision.AUTO) -> StoredModel:
    check_gpu_libraries()
    if (model := load_model(locate(name))).uses_devices:
        configure_jax()
    return ready(model, Precision(precision))


def open_input(
    options: argparse.Namespace, model: StoredModel, name: str = "", as_lines: bool = False
) -> AbstractContextManager[Table]:
    """That table, or else the one that --input names."""
    settings = options_for(model, TableOptions.of(options))
    return open_table(name or options.input, settings, as_lines)


def read_input(options: argparse.Namespace, model: StoredModel, name: str = "") -> InputRows:
    with open_input(options, model, name) as table:
        return read_rows(model, table, options.label_map)


def check_replaceable(options: argparse.Namespace, prefix: str | None = None) -> None:
    """That --output may be written. With a `prefix`, earlier predictions may be replaced."""
    check_output(output := options.output)
    require(not _is_input(output, options.input), "--output is the input. Give another name.")
    path = Path(output).expanduser()
    is_free = output == "-" or not path.exists() or not path.stat().st_size
    if is_free or options.overwrite:
        return
    remedy = "Give another --output, or --overwrite to replace it."
    if prefix is None:
        raise UserError(f"{output} exists, and may hold labels. {remedy}")
    require(
        is_predictions_header(written_header(path), prefix),
        f"{output} exists, and is not just a file of earlier predictions. {remedy}",
    )


def _is_input(output: str, source: str) -> bool:
    try:
        read = os.fstat(0) if source == "-" else Path(source).expanduser().stat()
        return os.path.samestat(read, Path(output).expanduser().stat())
    except OSError:
        return False
