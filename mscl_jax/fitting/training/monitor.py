"""Follows the devices from a few steps behind: checks each step's metrics, and logs their means."""

import collections
import math
import statistics
import time
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

import jax

from mscl_jax.core.devices import of_each_array
from mscl_jax.core.errors import RunError
from mscl_jax.core.types import Array, Metrics, PyTree
from mscl_jax.data.packing import PADDING_ROW
from mscl_jax.fitting.setup import Report
from mscl_jax.fitting.training.metrics_log import MetricsLog
from mscl_jax.fitting.training.trainer import Trainer

_MAX_OVERFLOWS = 30  # In a row. By then the loss scale has fallen as far as it can.


class _Queued(NamedTuple):
    step: int
    metrics: Metrics
    compiled_at: float  # It cannot have begun before this.
    end: Future[float]


def _finishing_time(output: jax.Array) -> float:
    output.block_until_ready()
    return time.perf_counter()


class Monitor:
    def __init__(
        self,
        trainer: Trainer,
        unlogged: list[dict[str, float]],
        log: MetricsLog | None,
        report: Report,
        log_every: int,
    ) -> None:
        """`unlogged` is changed in place, so that checkpoints can carry it."""
        self._trainer, self._unlogged = trainer, unlogged
        self._log, self._report, self._log_every = log, report, log_every
        self._queued: collections.deque[_Queued] = collections.deque()
        self._examples, self._seconds, self.last_row = 0, 0.0, dict[str, float]()
        self._clock = time.perf_counter()  # When the devices were last free to start a step.
        # The loop reads a step's results late and in bursts, so it cannot time them itself.
        self._timer = ThreadPoolExecutor(1, "mscl-timer")

    def close(self) -> None:
        self._timer.shutdown(wait=False, cancel_futures=True)

    def restart_clock(self) -> None:
        """Call after validating or saving, whose time is no part of the throughput."""
        self._clock = time.perf_counter()

    def queue(self, step: int, metrics: Metrics) -> None:
        end = self._timer.submit(_finishing_time, metrics["loss"])
        compiled_at = self._trainer.compiled.compiled_at
        self._queued.append(_Queued(step, jax.copy_to_host_async(metrics), compiled_at, end))
        if len(self._queued) > self._trainer.setup.steps_ahead:
            self.record(self._read_oldest())

    def catch_up(self, params: PyTree) -> None:
        """Waits for every step and checks the weights. The newest step is left to `record`."""
        while len(self._queued) > 1:
            self.record(self._read_oldest())
        step = self._read_oldest()
        # A finite loss says nothing of the update that followed it.
        if not all(of_each_array(_is_finite, params)):
            raise _diverged("a weight", step)

    def record(self, step: int, measured: dict[str, float] | None = None) -> None:
        """Logs the means since the last logged step, if this one is due or was validated."""
        row: dict[str, float] = {}
        if measured or step % self._log_every == 0:
            steps = self._unlogged
            # Sorted, since a checkpoint does not keep the order of the names.
            for name in sorted({name for values in steps for name in values}):
                row[name] = statistics.fmean(values[name] for values in steps if name in values)
            row["examples_per_second"] = self._examples / self._seconds
            row["step_mebibytes"] = self._trainer.compiled.largest_bytes / 2**20
            row = self.last_row = row | (measured or {})
            if self._log:
                self._log.write(step, row)
            steps.clear()
            self._examples, self._seconds = 0, 0.0
        self._report(step, row)

    def _read_oldest(self) -> int:
        step, metrics, compiled_at, end = self._queued.popleft()
        values = {name: float(value) for name, value in jax.device_get(metrics).items()}
        self._unlogged.append(_checked(values, step))
        self._examples += int((self._trainer.batches.rows(step - 1) != PADDING_ROW).sum())
        self._seconds += (seconds := end.result() - max(self._clock, compiled_at))
        self._trainer.setup.stopwatch.add("training", seconds)
        self._clock = end.result()
        return step


def _checked(values: dict[str, float], step: int) -> dict[str, float]:
    """What to log of a step. One that float16 skipped logs only that, and the scale."""
    if "overflows" in values:
        overflows = values.pop("overflows")
        values["skipped"] = float(overflows > 0)
        if overflows >= _MAX_OVERFLOWS:
            raise _diverged(
                f"after {_MAX_OVERFLOWS} float16 overflows in a row, the gradient", step
            )
        if overflows:
            return {name: values[name] for name in ["loss_scale", "skipped"]}
    for name in ["loss", "gradient_norm"]:
        if not math.isfinite(values[name]):
            raise _diverged(f"the {name.replace('_', ' ')}", step)
    return values


def _is_finite(values: Array) -> Array:
    return values.__array_namespace__().isfinite(values).all()


def _diverged(what: str, step: int) -> RunError:
    return RunError(
        f"Training stopped: {what} is not finite at step {step}. Earlier checkpoints are intact. "
        "Lower train.learning_rate or the loss weights, and train in a new folder."
    )
