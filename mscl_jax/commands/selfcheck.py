"""Check that this machine computes rightly, and time it. Needs no network, data or model."""

import argparse
import sys
import tempfile
import time
from pathlib import Path

from mscl_jax.core.errors import RunError, require, unknown
from mscl_jax.core.hardware import check_gpu_libraries
from mscl_jax.data.config import comma_separated
from mscl_jax.diagnostics.selfchecks.findings import Context, Finding
from mscl_jax.diagnostics.selfchecks.parts import PARTS, run_part
from mscl_jax.diagnostics.selfchecks.record import RECORD, SUMMARY, MachineRecord, describe


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="mscl selfcheck", description=__doc__, allow_abbrev=False)
    add = parser.add_argument
    add("--output", required=True, help=f"a folder for {RECORD} and {SUMMARY}")
    add("--parts", default=",".join(PARTS), help="which to run (%(default)s)")
    add("--minutes", type=float, default=7.75, help="the most that it may take (%(default)s)")
    add("--size", choices=["auto", "small", "full"], default="auto", help="auto is small on a CPU")
    options = parser.parse_args(arguments)
    wanted, folder = comma_separated(options.parts), Path(options.output).expanduser()
    for name in set(wanted) - set(PARTS):
        raise unknown("part", name, PARTS)
    require(bool(wanted), f"--parts is empty. Choose from: {', '.join(PARTS)}.")
    require(0 < options.minutes < 24 * 60, "--minutes must be above 0, and less than a day.")
    check_gpu_libraries()

    record, deadline = MachineRecord(options.size), time.monotonic() + 60 * options.minutes
    record.write(folder)
    names = [name for name in PARTS if name in wanted]
    for name in names:
        start = time.monotonic()
        seconds = (deadline - start) * (1 if name == names[-1] else PARTS[name].share)
        with tempfile.TemporaryDirectory() as scratch:
            for message in run_part(name, Context(Path(scratch), options.size), seconds):
                if isinstance(message, Finding):
                    print(describe(record.add(name, message)), file=sys.stderr, flush=True)
                else:
                    record.machine = message
                record.seconds[name] = round(time.monotonic() - start, 1)
                record.write(folder)
    record.is_finished = True
    record.write(folder)
    print(record.summary())
    if record.failures:
        raise RunError(f"This machine failed. Put {folder / SUMMARY} in a bug report.")
    print(f"The record is in {folder / RECORD}")
