"""Train a classifier on source domains and score it on unseen ones. Rerun to resume."""

import glob
import logging
import shlex
from pathlib import Path

import jax

from mscl_jax.commands.console import ConsoleObserver, print_results
from mscl_jax.commands.flags import add_host_flags, config_parser, join_hosts, parse_config
from mscl_jax.commands.runner import suggest_predicting
from mscl_jax.config.root import Config
from mscl_jax.core import hosts
from mscl_jax.core.devices import data_mesh
from mscl_jax.core.errors import RunError
from mscl_jax.core.hardware import check_gpu_libraries, is_out_of_memory
from mscl_jax.core.storage import locate
from mscl_jax.diagnostics.planning.dry_run import estimate_run
from mscl_jax.fitting.fitters import checked_method
from mscl_jax.fitting.inputs import Inputs
from mscl_jax.fitting.setup import Setup
from mscl_jax.runs.naming import HASH_PATTERN, RunNames, stored_configs
from mscl_jax.runs.prepared_data import PreparedData, named_files
from mscl_jax.runs.running import run
from mscl_jax.studies.reports.published import beside_published
from mscl_jax.studies.sweeps.records import read_record


def main(arguments: list[str]) -> None:
    parser = config_parser("train", __doc__)
    parser.add_argument("--workdir", help="the run folder, local or gs:// (runs/CONFIG-HASH)")
    parser.add_argument("--check-config", action="store_true", help="check the settings, and stop")
    parser.add_argument("--check-data", action="store_true", help="load the data, and stop")
    parser.add_argument("--dry-run", action="store_true", help="check all, and estimate the time")
    add_host_flags(parser)
    options, overrides = parser.parse_known_args(arguments)
    if options.check_config:
        checked_method(parse_config(options.config, overrides))
        return print("The settings go together.")
    if options.check_data:
        _check_data(parse_config(options.config, overrides))
        return

    check_gpu_libraries()
    if options.dry_run:
        return _dry_run(parse_config(options.config, overrides))
    join_hosts(options)  # First, since a config file may start the devices.
    if not hosts.is_primary():
        logging.getLogger("mscl_jax").setLevel(logging.ERROR)
    config = parse_config(options.config, overrides)
    folder = locate(options.workdir or _usual_folder(Path(options.config).stem, config))
    try:
        results = run(config, folder, observer=ConsoleObserver())
    except (jax.errors.JaxRuntimeError, ValueError) as error:
        if not is_out_of_memory(error):
            raise
        raise RunError(
            f"The device ran out of memory ({str(error).splitlines()[0]}). To find settings that "
            f"fit, run: mscl plan {shlex.join([f'--config={options.config}', *overrides])} "
            "--device=DEVICE"
        ) from error
    if hosts.is_primary():
        print_results(results)
        for line in beside_published(read_record(folder)):
            print(line)
        print(f"The model is in {folder / 'model'}")
        suggest_predicting(folder)


def _usual_folder(stem: str, config: Config) -> str:
    stored = stored_configs(Path("runs").glob(f"{glob.escape(stem)}-{HASH_PATTERN}"))
    return f"runs/{stem}-{RunNames(stored).name_of(config)}"


def _check_data(config: Config) -> PreparedData:
    data = PreparedData.load(config, checked_method(config), Inputs())
    for path in named_files(config):
        print(f"Reads {path}")
    sizes = len(data.splits.train), len(data.splits.validation), len(data.splits.targets)
    print("The data has {} training, {} validation and {} target texts.".format(*sizes))
    return data


def _dry_run(config: Config) -> None:
    seconds = estimate_run(Setup.of(config, data_mesh()), _check_data(config))
    count, unit = (seconds / 3600, "hours") if seconds > 5400 else (seconds / 60, "minutes")
    time = f"roughly {count:.0f} {unit}" if seconds > 90 else "a minute or so"
    aside = "downloads and the teacher's answers" if config.distil.teacher else "downloads"
    print(f"The config can run. Here it should take {time}, {aside} aside.")
    print("Next: the same command without --dry-run")
