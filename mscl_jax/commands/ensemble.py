"""Join models that have the same labels into one, which averages their answers."""

import argparse
from pathlib import Path

from mscl_jax.commands.console import print_results
from mscl_jax.commands.model_flags import add_input_flags, read_input
from mscl_jax.commands.runner import suggest_predicting
from mscl_jax.core.devices import data_mesh
from mscl_jax.core.errors import require
from mscl_jax.core.files import filling, require_vacant
from mscl_jax.core.hardware import check_gpu_libraries
from mscl_jax.core.storage import locate
from mscl_jax.models.assessment import warn_if_unrecorded
from mscl_jax.models.stored import DESCRIPTION, StoredModel
from mscl_jax.runs import run_folder
from mscl_jax.studies.combining import ensembles


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="mscl ensemble", description=__doc__, allow_abbrev=False)
    add = parser.add_argument
    add("--model", required=True, nargs="+", action="extend", help="runs, or model/ folders")
    add("--weights", nargs="+", type=float, default=[], help="one for each model (all equal)")
    add("--output", required=True, help="a new or empty folder")
    add("--data", default="", help="where the runs' data is, if it has moved")
    add_input_flags(parser, ["text", "pair", "label", "split"], "a labelled table to calibrate on")
    options = parser.parse_args(arguments)
    require("://" not in options.output, "--output must be a local folder.")
    require_vacant(output := Path(options.output).expanduser().resolve())

    check_gpu_libraries()
    places, results = list(map(locate, options.model)), None
    ensemble = ensembles.join(places, options.weights, data_mesh())
    model: StoredModel = ensemble
    if options.input:
        warn_if_unrecorded(ensemble)
        model = ensembles.calibrated(ensemble, read_input(options, ensemble).examples)
    elif splits := ensembles.shared_splits(ensemble, places, options.data):
        model, results = ensembles.scored(ensemble, splits, places)
    else:
        print("It is not calibrated: its members are not runs on the same data. See mscl update.")
    with filling(output, last=DESCRIPTION) as scratch:
        model.on_host().save(scratch)
        if results:
            run_folder.write_results(scratch, results, "scores.json")
    if results:
        print_results(results, f"An ensemble of {len(places)}")
    print(f"The model is in {output}")
    suggest_predicting(options.output)
