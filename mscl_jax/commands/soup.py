"""Average the weights of a sweep's runs that differ only in seed."""

import argparse

from mscl_jax.commands.console import print_results
from mscl_jax.core.devices import data_mesh
from mscl_jax.core.hardware import check_gpu_libraries
from mscl_jax.core.storage import locate
from mscl_jax.studies.combining.soups import find_ingredients, make_soup
from mscl_jax.studies.sweeps.records import describe, finished_runs, read_record, varying


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="mscl soup", description=__doc__, allow_abbrev=False)
    parser.add_argument("--workdir", required=True, help="a sweep, or any folder of runs")
    parser.add_argument("--data", default="", help="where the runs' data is, if it has moved")
    options = parser.parse_args(arguments)

    workdir = locate(options.workdir)
    sets = find_ingredients({run: read_record(run) for run in finished_runs(workdir)})
    check_gpu_libraries()
    settings = [run.settings for runs in sets.values() for run in runs.values()]
    fields = [field for field in varying(settings) if field != "seed"] or ["method"]
    for name, runs in sets.items():
        folder, first = workdir / "soups" / name, next(iter(runs.values()))
        label = describe(first.settings, fields)
        print_results(
            make_soup(runs, folder, options.data, data_mesh()), f"A soup of {len(runs)}: {label}"
        )
        print(f"The model is in {folder / 'model'}")
