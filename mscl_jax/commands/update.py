"""Teach a model of any kind some new rows or labels. It changes only if that is better."""

import argparse
from pathlib import Path

from mscl_jax.commands.model_flags import add_input_flags, open_model, read_input
from mscl_jax.commands.runner import suggest_predicting
from mscl_jax.commands.score_console import print_update
from mscl_jax.core.errors import require
from mscl_jax.core.files import require_vacant
from mscl_jax.data.examples import Examples
from mscl_jax.models.input_tables import InputRows, read_old_rows
from mscl_jax.reading.descriptions import read_descriptions
from mscl_jax.updating.updates import save_update, update


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="mscl update", description=__doc__, allow_abbrev=False)
    add = parser.add_argument
    add("--model", required=True, help="a model/ folder or an ONNX export, local or gs://")
    roles = ["text", "pair", "label", "domain", "split", "weight"]
    add_input_flags(parser, roles, "the new labelled rows")
    add("--workdir", required=True, help="a new or empty folder")
    add("--data", default="", help="the table, folder or glob that the model was trained on")
    add("--descriptions", default="", help="a table with label and description, for new labels")
    options = parser.parse_args(arguments)
    require(bool(options.input or options.descriptions), "Give the new labelled rows as --input.")
    require("://" not in options.workdir, "--workdir must be a local folder.")
    require_vacant(workdir := Path(options.workdir).expanduser().resolve())

    model, none = open_model(options.model), Examples.of([])
    given = read_input(options, model) if options.input else InputRows(none)
    old = read_old_rows(model, options.data) if options.data else none
    descriptions = read_descriptions(options.descriptions) if options.descriptions else []
    updated, results = update(model, given, old, descriptions)
    save_update(updated, results, workdir)
    print_update(results)
    print(f"The model is in {workdir / 'model'}")
    suggest_predicting(options.workdir)
