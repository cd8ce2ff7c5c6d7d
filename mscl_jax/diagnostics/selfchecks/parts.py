"""Runs each part in a process of its own, so that a crash or a hang costs only that part.

The calling process starts no device, since a TPU serves one process at a time.
"""

import dataclasses
import multiprocessing
import time
import traceback
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection
from typing import Any

from mscl_jax.core.imports import needs_no_torch
from mscl_jax.core.process import configure_process, share_gpus
from mscl_jax.diagnostics.selfchecks import kernels, machine, memory, precisions, resuming, speed
from mscl_jax.diagnostics.selfchecks.findings import Context, Finding, Status


@dataclasses.dataclass(frozen=True)
class Part:
    run: Callable[[Context], Iterator[Finding]]
    is_check: bool  # Or else a measurement, which may be left unfinished.
    share: float  # Of the time that is left, the most that it may take.


PARTS = {
    "kernels": Part(kernels.check, True, 0.2),
    "precisions": Part(precisions.check, True, 0.6),
    "resume": Part(resuming.check, True, 0.5),
    "speed": Part(speed.measure, False, 0.55),
    "memory": Part(memory.measure, False, 0.6),
    "pytorch": Part(speed.measure_pytorch, False, 1.0),
}


def run_part(name: str, context: Context, seconds: float) -> Iterator[Finding | dict[str, Any]]:
    """Yields the machine's description, and then each finding as it is made."""
    spawner, deadline = multiprocessing.get_context("spawn"), time.monotonic() + seconds
    receiver, sender = spawner.Pipe(duplex=False)
    worker = spawner.Process(target=_work, args=(name, context, sender))
    worker.start()
    sender.close()
    try:
        while receiver.poll(max(deadline - time.monotonic(), 0)):
            if (message := receiver.recv()) is None:
                return
            yield message
        status = Status.FAILED if PARTS[name].is_check else Status.SKIPPED
        note = f"Not done in {seconds:.0f} seconds. Rerun with --parts={name}, or more --minutes."
        yield Finding("the rest", status, note=note)
    except EOFError:
        worker.join()
        yield Finding("the rest", Status.FAILED, note=f"Its process died: {worker.exitcode}.")
    finally:
        worker.kill()
        worker.join()


def _work(name: str, context: Context, sender: Connection) -> None:
    configure_process()
    if name == "pytorch":
        share_gpus()
    else:
        needs_no_torch.set()
    try:
        sender.send(machine.describe())
        for finding in PARTS[name].run(context):
            sender.send(finding)
    except Exception:
        sender.send(Finding("the rest", Status.FAILED, note=traceback.format_exc(limit=-4)))
    sender.send(None)
