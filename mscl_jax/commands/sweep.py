"""Train every run of a grid. Rerun to skip the finished ones and resume the rest."""

import argparse
import collections
import contextlib
import functools
import logging
import re
import shutil
import sys
import textwrap
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import jax

from mscl_jax.commands.console import ConsoleObserver
from mscl_jax.commands.flags import flag_values, parse_axes
from mscl_jax.commands.runner import run_command, stopping_on_signals, suggest
from mscl_jax.config.loading import shipped_configs
from mscl_jax.core.errors import RunError, require
from mscl_jax.core.files import write_bytes
from mscl_jax.core.hardware import check_gpu_libraries, visible_gpus
from mscl_jax.core.process import wrapped
from mscl_jax.core.storage import locate
from mscl_jax.runs.prepared_data import named_files
from mscl_jax.studies.sweeps import checks, folder
from mscl_jax.studies.sweeps.grid import Run, SweepRequest
from mscl_jax.studies.sweeps.records import describe, settings_of, varying
from mscl_jax.studies.sweeps.workers import attach_worker, execute, serve

_SETTING = re.compile(r"[\w.]+=[\w.-]+")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="mscl sweep",
        description=__doc__,
        epilog="--config.FIELD=VALUE sets a field in every run.",
        allow_abbrev=False,
    )
    add, names = parser.add_argument, ", ".join(shipped_configs("sweeps"))
    add("--config", required=True, help=f"a Python file, or one of: {names}")
    add("--workdir", help="the sweep's folder, local or gs:// (runs/SWEEP)")
    repeated: dict[str, Any] = {"action": "append", "default": [], "metavar": "FIELD=A,B"}
    add("--grid", help="sweep these values of a field, in place of the file's", **repeated)
    add("--only", help="keep the runs with one of these values", **repeated)
    add("--shard", default="0/1", metavar="I/N", help="do every Nth run, from number I = 0 on")
    add("--gpus-per-run", type=int, default=1, help="as many runs at once as that allows (1)")
    keep: dict[str, Any] = {
        "type": folder.Keep,
        "choices": folder.Keep,
        "default": folder.Keep.MODEL,
    }
    add("--keep", help="what stays of a finished run (model)", **keep)
    add("--dry-run", action="store_true", help="list the runs, and train none")
    add("--check-data", action="store_true", help="load every run's data, and train none")
    return parser


def main(arguments: list[str]) -> None:
    options, overrides = _parser().parse_known_args(arguments)
    jax.config.update("jax_platforms", "cpu")  # The accelerators are for the workers.
    request = parse_request(options.config, overrides, options.grid, options.only)
    workdir = options.workdir or str(Path("runs", Path(options.config).stem))
    if options.check_data:
        return _check_data(request.expand())
    runs = request.expand(sweep := locate(workdir))
    labels = _labels(runs)
    mine = _shard(list(labels), options.shard)
    finished = {name for name in mine if folder.is_finished(sweep, name)}
    waiting = [name for name in mine if name not in finished]

    if not options.dry_run:
        checks.check_unchanged(sweep, runs)
    else:
        _list_runs({name: labels[name] for name in mine}, finished)
    print(f"{len(mine)} runs in {sweep}, of which {len(finished)} have finished.", flush=True)
    if options.dry_run:
        return

    check_gpu_libraries()
    gpu_groups, failures = _gpu_groups(options.gpus_per_run), []
    folder.write_manifest(sweep, {run.name: run.config for run in runs}, is_part=bool(options.only))
    for name in finished:
        folder.tidy(sweep, name, options.keep)
    work = functools.partial(_work, request=request, workdir=workdir, is_alone=len(gpu_groups) < 2)
    with (
        stopping_on_signals("The sweep has stopped."),
        contextlib.closing(execute(work, waiting, gpu_groups)) as ends,
    ):
        for count, (name, error) in enumerate(ends, len(finished) + 1):
            if error:
                write_bytes(folder.failure_file(sweep, name), f"{labels[name]}\n{error}\n".encode())
                failures.append(f"{name} ({labels[name]}): {error.splitlines()[0]}")
            else:
                folder.tidy(sweep, name, options.keep)
            outcome = "FAILED" if error else "finished"
            print(f"[{count}/{len(mine)}] {outcome} {name}: {labels[name]}", flush=True)
    if failures:
        summary = f"{len(failures)} of {len(mine)} runs failed; see {sweep / 'failures'}."
        raise RunError("\n  ".join([f"{summary} A rerun tries them again.", *failures]))
    suggest("report", workdir=sweep)


def parse_request(
    file: str, overrides: list[str], grid: list[str], only: list[str]
) -> SweepRequest:
    fixed = {field: [value] for field, value in flag_values(overrides).items()}
    return SweepRequest(file, parse_axes(grid) | fixed, parse_axes(only))


def _work(
    pipe: Connection, gpus: str | None, request: SweepRequest, workdir: str, is_alone: bool
) -> None:
    """A worker's whole process."""

    def command(_: list[str]) -> None:
        if not is_alone:
            logging.getLogger("mscl_jax").setLevel(logging.WARNING)
        serve(pipe, request, locate(workdir), ConsoleObserver())

    attach_worker(gpus)
    sys.exit(run_command(command, []))


def _check_data(runs: list[Run]) -> None:
    checks.fingerprints(runs, [None] * len(runs))
    for path in dict.fromkeys(path for run in runs for path in named_files(run.config)):
        print(f"Reads {path}")
    print(f"The data of all {len(runs)} runs can be read.")


def _labels(runs: list[Run]) -> dict[str, str]:
    settings = [settings_of(run.config.to_json()) for run in runs]
    fields = varying(settings) or ["method"]
    return {run.name: describe(chosen, fields) for run, chosen in zip(runs, settings, strict=True)}


def _list_runs(labels: dict[str, str], finished: set[str]) -> None:
    """A pipe gets one whole line for each run. A terminal is told once what most runs share."""
    parts, usual = {name: label.split(", ") for name, label in labels.items()}, []
    if sys.stdout.isatty():
        counts = collections.Counter(part for pieces in parts.values() for part in pieces)
        usual = [p for p, n in counts.items() if _SETTING.fullmatch(p) and n > len(parts) / 2 > 1]
    if usual:
        print(wrapped(f"Unless a run says otherwise, it has {', '.join(usual)}."))
    for name, pieces in parts.items():
        label = ", ".join(part for part in pieces if part not in usual)
        line = f"{name}  {'finished' if name in finished else 'to do   '}  {label}"
        if sys.stdout.isatty():
            line = textwrap.fill(
                line, shutil.get_terminal_size().columns, subsequent_indent=" " * 24
            )
        print(line)


def _shard(names: list[str], shard: str) -> list[str]:
    numbers = re.fullmatch(r"(\d+)/(\d+)", shard)
    index, count = map(int, numbers.groups()) if numbers else (0, 0)
    require(index < count, f"--shard is I/N with I from 0 to N - 1, such as 0/4, not {shard}.")
    return names[index::count]


def _gpu_groups(size: int) -> list[str]:
    gpus = visible_gpus()
    require(1 <= size <= max(len(gpus), 1), f"--gpus-per-run is {size}, with {len(gpus)} GPUs.")
    return [",".join(gpus[start : start + size]) for start in range(0, len(gpus) - size + 1, size)]
