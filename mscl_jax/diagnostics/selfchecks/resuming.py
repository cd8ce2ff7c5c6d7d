"""A run that is stopped by a signal and resumed, against one left alone. It uses every device."""

import contextlib
import logging
import signal
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

from mscl_jax.core.errors import Stopped
from mscl_jax.diagnostics.selfchecks.findings import Context, Finding, Status
from mscl_jax.diagnostics.selfchecks.stand_ins import StandIns, make_config
from mscl_jax.fitting.setup import Observer, Report
from mscl_jax.models.bundle import Bundle
from mscl_jax.runs.running import run

_STEPS, _NOISE_FACTOR = 24, 10


class _Interrupting(Observer):
    @contextlib.contextmanager
    def progress(self, start: int, total: int) -> Iterator[Report]:
        yield lambda step, _: signal.raise_signal(signal.SIGTERM) if step == 2 else None


def check(context: Context) -> Iterator[Finding]:
    logging.getLogger("mscl_jax").setLevel(logging.ERROR)
    settings: dict[str, Any] = {"train.max_steps": _STEPS, "train.learning_rate": 1e-4}
    settings |= {"encoder.max_length": 32}
    settings |= {"train.batch_size": max(16, jax.device_count()), "train.eval_every": _STEPS}
    settings |= {} if context.is_full else {"method": "erm"}
    config = make_config(context.scratch, "two-layers" if context.is_full else "tiny", settings)

    def weights(name: str, observer: Observer | None = None) -> np.ndarray:
        run(config, context.scratch / name, StandIns(200), observer)
        leaves = jax.tree.leaves(Bundle.load(context.scratch / name).params)
        return np.concatenate(leaves, axis=None)

    alone = weights("alone")
    with contextlib.suppress(Stopped):
        weights("resumed", _Interrupting())
        yield Finding("exact resume", Status.FAILED, note="SIGTERM did not stop the run.")
        return
    errors = {"mean_difference": float(abs(weights("resumed") - alone).mean())}
    noise = float(abs(weights("again") - alone).mean()) if errors["mean_difference"] else 0.0
    name = "resume, on a device that does not repeat its own sums" if noise else "exact resume"
    yield Finding.of_errors(name, errors, _NOISE_FACTOR * noise)
