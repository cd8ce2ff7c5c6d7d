"""What a sweep shows of its plan, its cost and its progress."""

import collections
import datetime
import re
import shutil
import statistics
import sys
import textwrap

from mscl_jax.config.root import Config
from mscl_jax.core.process import wrapped
from mscl_jax.core.storage import Location
from mscl_jax.diagnostics.planning.workload import operations
from mscl_jax.fitting.stopwatch import read_seconds
from mscl_jax.studies.sweeps import folder
from mscl_jax.studies.sweeps.status import SweepStatus

_SETTING = re.compile(r"[\w.]+=[\w.-]+")
# Operations a second, as their makers state them for the fastest type.
_PEAKS = {"V100": 125e12, "TPU v5e": 197e12, "H100": 989e12}
_SHARE_OF_PEAK = 0.1


def list_runs(labels: dict[str, str], finished: set[str]) -> None:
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


def print_cost(sweep: Location, configs: list[Config], finished: set[str]) -> None:
    """To standard error, so that a pipe gets the list alone."""
    if not configs:
        return
    totals = (read_seconds(folder.run_folder(sweep, name)).get("total") for name in finished)
    if times := [seconds for seconds in totals if seconds]:
        hours = statistics.fmean(times) * len(configs) / 3600
        words = (
            f"The rest should take {hours:.2g} hours of one run's devices. That rests on the mean "
            f"time of the {len(times)} finished runs."
        )
    elif needed := operations(configs):
        each = (
            f"{needed / peak / _SHARE_OF_PEAK / 3600:.2g} on a {n}" for n, peak in _PEAKS.items()
        )
        words = (
            f"Device-hours, roughly: {', '.join(each)}. That rests on {needed:.1e} operations, "
            f"counted from the texts' lengths, and on {_SHARE_OF_PEAK:.0%} of each chip's peak, "
            "which is assumed and not measured. Starting and compiling come on top."
        )
    else:
        words = (
            "To estimate the device-hours, this needs a finished run, or a transformer's files and "
            "the data on this machine. --only picks a first run."
        )
    print(wrapped(words), file=sys.stderr)


def _duration(seconds: float) -> str:
    return str(datetime.timedelta(seconds=round(seconds)))


def print_status(status: SweepStatus) -> None:
    for name, (host, seconds) in status.running.items():
        print(f"running  {name}  on {host} for {_duration(seconds)}: {status.labels[name]}")
    for name, error in status.failed.items():
        print(f"failed   {name}  {status.labels[name]}: {error}")
    print(
        f"{len(status.done)} done, {len(status.running)} running, {len(status.failed)} failed and "
        f"{status.waiting} waiting, of {len(status.labels)}."
    )
    if status.running or status.waiting:
        left = status.seconds_left
        basis = "if the rest are like the finished runs" + (
            "" if status.running else ", one at a time"
        )
        print(
            "No run has been timed yet."
            if left is None
            else f"About {_duration(left)} left, {basis}."
        )
