"""Runs a graph with ONNX Runtime, on all of the CPU's cores."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from mscl_jax.core import deadline, memory
from mscl_jax.core.hardware import usable_cores

BATCH_TOKENS = 256  # More would not stay in a core's cache.


def open_session(path: Path, is_for_many: bool = False) -> Any:
    """A core for each batch reads many texts faster, and all cores on one answer it sooner."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # Or it reports to its maker.
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = (
        1 if is_for_many else usable_cores(),
        3,
    )
    # Several batches run at once, and a thread that spins would take a core from them.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])


def by_size(shares: np.ndarray) -> Iterator[np.ndarray]:
    """Batches of like texts, given the share of a batch that each takes."""
    order, start = np.argsort(-shares, kind="stable"), 0
    while start < len(order):
        yield order[start : (start := start + max(int(1 / shares[order[start]]), 1))]


def run_batches(
    run: Callable[[np.ndarray], Sequence[np.ndarray]], batches: Sequence[np.ndarray]
) -> list[np.ndarray]:
    """Each of the outputs that `run` gives for a batch's rows, for all the rows in their order."""
    pool, parts = ThreadPoolExecutor(usable_cores()), []
    try:
        for part in pool.map(run, batches):
            deadline.check()
            memory.check()
            parts.append(part)
    finally:
        pool.shutdown(cancel_futures=True)
    order = np.argsort(np.concatenate(batches))
    return [np.concatenate(output)[order] for output in zip(*parts, strict=True)]
