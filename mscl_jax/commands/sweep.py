"""Train every run of a grid. Rerun to skip the finished ones and resume the rest."""

import argparse
import contextlib
import functools
import logging
import os
import re
import sys
from collections.abc import Callable, Generator
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import jax

from mscl_jax.commands.console import ConsoleObserver
from mscl_jax.commands.flags import flag_values, parse_axes
from mscl_jax.commands.runner import run_command, stopping_on_signals, suggest
from mscl_jax.commands.sweep_console import list_runs, print_cost, print_status
from mscl_jax.config.loading import shipped_configs
from mscl_jax.core.errors import RunError, require
from mscl_jax.core.files import write_bytes
from mscl_jax.core.hardware import check_gpu_libraries, visible_gpus
from mscl_jax.core.process import configure_process
from mscl_jax.core.storage import Location, locate
from mscl_jax.racing.request import parse_budget
from mscl_jax.runs.prepared_data import named_files
from mscl_jax.studies.sweeps import checks, folder, races
from mscl_jax.studies.sweeps.child_process import in_a_child, serve
from mscl_jax.studies.sweeps.cluster import on_a_cluster
from mscl_jax.studies.sweeps.grid import Run, SweepRequest
from mscl_jax.studies.sweeps.records import labels_of
from mscl_jax.studies.sweeps.status import SweepStatus
from mscl_jax.studies.sweeps.workers import Ending, Worker


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="mscl sweep",
        description=__doc__,
        epilog="--config.FIELD=VALUE sets a field in every run.",
        allow_abbrev=False,
    )
    add, names = parser.add_argument, ", ".join(shipped_configs("sweeps"))
    add("--config", help=f"a Python file, or one of: {names}")
    add("--workdir", help="the sweep's folder, local or gs:// (runs/SWEEP)")
    repeated: dict[str, Any] = {"action": "append", "default": [], "metavar": "FIELD=A,B"}
    add("--grid", help="sweep these values of a field, in place of the file's", **repeated)
    add("--only", help="keep the runs with one of these values", **repeated)
    add("--auto", metavar="BUDGET", help="also race mscl auto on each data set, as in 10m")
    add("--shard", default="0/1", metavar="I/N", help="do every Nth run, from number I = 0 on")
    add("--cluster", help="run on Ray: local starts a cluster, and auto or an address joins one")
    add("--gpus-per-run", "--chips-per-run", type=int, default=1, help="GPUs or TPU chips (1)")
    add("--cpus-per-run", type=int, default=0, help="on a cluster without those (a whole node)")
    keep: dict[str, Any] = {
        "type": folder.Keep,
        "choices": folder.Keep,
        "default": folder.Keep.MODEL,
    }
    add("--keep", help="what stays of a finished run (model)", **keep)
    add("--dry-run", action="store_true", help="list the runs and their cost, and train none")
    add("--status", action="store_true", help="show what is running, failed and done")
    add("--check-data", action="store_true", help="load every run's data, and train none")
    return parser


def main(arguments: list[str]) -> None:
    options, overrides = _parser().parse_known_args(arguments)
    jax.config.update("jax_platforms", "cpu")  # The accelerators are for the workers.
    require(bool(options.config or (options.status and options.workdir)), "Give a --config.")
    workdir = options.workdir or str(Path("runs", Path(options.config).stem))
    if options.status:
        return print_status(SweepStatus.of(locate(workdir)))
    require(options.gpus_per_run > 0 <= options.cpus_per_run, "A run needs a device or more.")
    request = parse_request(options.config, overrides, options.grid, options.only)
    if options.check_data:
        return _check_data(request.expand())
    runs = request.expand(sweep := locate(workdir))
    labels = labels_of({run.name: run.config.to_json() for run in runs})
    mine = _shard(list(labels), options.shard)
    finished = {name for name in mine if folder.is_finished(sweep, name)}
    waiting = [name for name in mine if name not in finished]
    entered = _races(runs, options, sweep) if options.auto else {}

    if not options.dry_run:
        checks.check_unchanged(sweep, runs)
    else:
        list_runs({name: labels[name] for name in mine}, finished)
    print(f"{len(mine)} runs in {sweep}, of which {len(finished)} have finished.", flush=True)
    if entered:
        print(f"After them come {len(entered)} races of {options.auto} each.", flush=True)
    if options.dry_run:
        return print_cost(sweep, [run.config for run in runs if run.name in waiting], finished)

    check_gpu_libraries()
    ends, failures = _start(request, workdir, waiting, options), []
    folder.write_manifest(sweep, {run.name: run.config for run in runs}, is_part=bool(options.only))
    folder.link_by_label(sweep, labels_of(folder.read_manifest(sweep)))
    for name in finished:
        folder.tidy(sweep, name, options.keep)
    with stopping_on_signals("The sweep has stopped."), contextlib.closing(ends):
        for count, (name, error) in enumerate(ends, len(finished) + 1):
            if error:
                write_bytes(folder.failure_file(sweep, name), f"{labels[name]}\n{error}\n".encode())
                failures.append(f"{name} ({labels[name]}): {error.splitlines()[0]}")
            else:
                folder.tidy(sweep, name, options.keep)
            outcome = "FAILED" if error else "finished"
            print(f"[{count}/{len(mine)}] {outcome} {name}: {labels[name]}", flush=True)
    for name, flags in entered.items():
        if not races.has_raced(Path(sweep), name, flags):
            failures.append(f"races/{name} ({' '.join(flags)}): its error is printed above.")
    if failures:
        count = len(mine) + len(entered)
        summary = f"{len(failures)} of {count} runs failed; see {sweep / 'failures'}."
        raise RunError("\n  ".join([f"{summary} A rerun tries them again.", *failures]))
    suggest("report", workdir=sweep)


def parse_request(
    file: str, overrides: list[str], grid: list[str], only: list[str]
) -> SweepRequest:
    fixed = {field: [value] for field, value in flag_values(overrides).items()}
    return SweepRequest(file, parse_axes(grid) | fixed, parse_axes(only))


def _races(runs: list[Run], options: argparse.Namespace, sweep: Location) -> dict[str, list[str]]:
    require(isinstance(sweep, Path), "--auto needs a --workdir that is a local folder.")
    every = races.race_flags((run.config for run in runs), parse_budget(options.auto))
    require(bool(every), "--auto needs runs that have a data.target.")
    return {name: every[name] for name in _shard(list(every), options.shard)}


def _start(
    request: SweepRequest, workdir: str, names: list[str], options: argparse.Namespace
) -> Generator[Ending, None, None]:
    """Nothing runs until the first ending is asked for."""
    size, is_alone = options.gpus_per_run, not options.cluster
    make_worker = functools.partial(_make_worker, request, workdir, is_alone)
    if options.cluster:
        return on_a_cluster(options.cluster, make_worker, names, size, options.cpus_per_run)
    gpus = visible_gpus()
    require(size <= max(len(gpus), 1), f"--gpus-per-run is {size}, with {len(gpus)} GPUs.")
    if len(gpus) >= 2 * size:
        print(f"It uses {size} of the {len(gpus)} GPUs. --cluster=local would use them all.")
    return in_a_child(functools.partial(_work, make_worker, ",".join(gpus[:size])), names)


def _make_worker(request: SweepRequest, workdir: str, is_alone: bool) -> Worker:
    configure_process()
    if not is_alone:
        logging.getLogger("mscl_jax").setLevel(logging.WARNING)
    return Worker(request, workdir, ConsoleObserver())


def _work(make_worker: Callable[[], Worker], gpus: str, pipe: Connection) -> None:
    """The child's whole process."""
    if gpus:
        os.environ["CUDA_VISIBLE_DEVICES"] = gpus
    sys.exit(run_command(lambda _: serve(pipe, make_worker), []))


def _check_data(runs: list[Run]) -> None:
    checks.fingerprints(runs, [None] * len(runs))
    for path in dict.fromkeys(path for run in runs for path in named_files(run.config)):
        print(f"Reads {path}")
    print(f"The data of all {len(runs)} runs can be read.")


def _shard(names: list[str], shard: str) -> list[str]:
    numbers = re.fullmatch(r"(\d+)/(\d+)", shard)
    index, count = map(int, numbers.groups()) if numbers else (0, 0)
    require(index < count, f"--shard is I/N with I from 0 to N - 1, such as 0/4, not {shard}.")
    return names[index::count]
