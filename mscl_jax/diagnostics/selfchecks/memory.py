"""Tan et al.'s Table 2: a step's memory by batch size, measured beside the planner's figure."""

import contextlib
import os
import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jax
import jax.numpy as jnp

from mscl_jax.core.devices import program_bytes
from mscl_jax.core.hardware import is_out_of_memory
from mscl_jax.core.process import release_freed_memory
from mscl_jax.diagnostics.planning.catalogue import GIB
from mscl_jax.diagnostics.planning.memory import Step
from mscl_jax.diagnostics.selfchecks.findings import Context, Finding, Status
from mscl_jax.diagnostics.selfchecks.stand_ins import TASK, first_device, make_config
from mscl_jax.fitting.setup import Setup

# Method and batch size, in order of need, since a device's record of its peak cannot be reset.
_FULL = [("scl", 8), ("scl", 16), ("scl_memory", 16), *(("scl", n) for n in [32, 64, 128, 256])]
_SMALL = [("scl_memory", 16)]
_CORES_PER_COMPILATION = 2


def measure(context: Context) -> Iterator[Finding]:
    encoder, cases = ("roberta-large", _FULL) if context.is_full else ("tiny", _SMALL)
    steps = []
    for method, size in cases:
        config = make_config(context.scratch, encoder, {"method": method, "train.batch_size": size})
        steps.append(Step(Setup.of(config, first_device()), TASK))
    with ThreadPoolExecutor(max((os.cpu_count() or 1) // _CORES_PER_COMPILATION, 1)) as pool:
        programs = [pool.submit(step.compile) for step in steps]
    for (method, size), step, program in zip(cases, steps, programs, strict=True):
        name, figures = f"{encoder}, {method}, batch {size}", {}
        try:
            figures["planned_gibibytes"] = program_bytes(program.result()) / GIB
            if (peak := _peak_bytes(step, program.result())) is not None:
                figures["measured_gibibytes"] = peak / GIB
        except (jax.errors.JaxRuntimeError, ValueError, MemoryError) as error:
            if not (is_out_of_memory(error) or isinstance(error, MemoryError)):
                raise
            yield Finding(name, Status.MEASURED, figures, "It does not fit.")
        else:
            yield Finding(name, Status.MEASURED, figures)


def _peak_bytes(step: Step, program: jax.stages.Compiled) -> int | None:
    """Of one step on zeros: no shape depends on a value."""

    def run() -> None:
        zeros = jax.tree.map(lambda a: jnp.zeros(a.shape, a.dtype, device=a.sharding), step.inputs)
        jax.block_until_ready(program(*zeros))

    device = jax.local_devices()[0]
    if device.platform != "cpu":
        run()
        return (device.memory_stats() or {}).get("peak_bytes_in_use")
    with contextlib.suppress(OSError):  # Only Linux has these files.
        if program_bytes(program) > _kernel_figure("/proc/meminfo", "MemAvailable"):
            raise MemoryError
        run()  # The first run loads code too.
        release_freed_memory()
        Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
        before = _kernel_figure("/proc/self/status", "VmRSS")
        run()
        return _kernel_figure("/proc/self/status", "VmHWM") - before
    return None


def _kernel_figure(file: str, name: str) -> int:
    return 1024 * int(re.findall(rf"{name}:\s+(\d+)", Path(file).read_text())[0])
