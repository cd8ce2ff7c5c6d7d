"""`metrics.jsonl`, and the same numbers as TensorBoard events."""

import contextlib
import json
import os
import tempfile
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from mscl_jax.core.imports import hiding_torch
from mscl_jax.core.storage import Location, copy_file

with hiding_torch():
    from tensorboardX.event_file_writer import EventsWriter
    from tensorboardX.proto.event_pb2 import Event, SessionLog
    from tensorboardX.summary import scalar

_UPLOAD_SECONDS = 30


def read_log(folder: Location) -> list[dict[str, float]]:
    """Up to the first line that is cut short or damaged."""
    path = folder / "metrics.jsonl"
    lines = path.read_bytes().splitlines() if path.exists() else []
    return [row for row, _ in _rows(line + b"\n" for line in lines)]


def _rows(lines: Iterable[bytes]) -> Iterator[tuple[dict[str, float], int]]:
    """Each with its length in bytes."""
    for line in lines:
        try:
            row = json.loads(line)
        except ValueError:
            return
        if not (line.endswith(b"\n") and isinstance(row, dict) and "step" in row):
            return
        yield row, len(line)


class MetricsLog:
    """A bucket's objects cannot grow, so there the files are kept locally and uploaded whole."""

    def __init__(self, folder: Location, resumed_step: int) -> None:
        """Forgets whatever an interrupted run logged after `resumed_step`."""
        self._folder, self._resources = folder, contextlib.ExitStack()
        if isinstance(folder, Path):
            self._local = folder
            folder.mkdir(parents=True, exist_ok=True)
        else:
            self._local = Path(self._resources.enter_context(tempfile.TemporaryDirectory()))
            if (folder / "metrics.jsonl").exists():
                copy_file(folder / "metrics.jsonl", self._local / "metrics.jsonl")

        self._file = self._resources.enter_context((self._local / "metrics.jsonl").open("a+b"))
        self._file.seek(0)
        kept = sum(size for row, size in _rows(self._file) if row["step"] <= resumed_step)
        self._file.truncate(kept)

        # SummaryWriter's thread dies silently on a full disk, and closing it then hangs.
        (self._local / "tensorboard").mkdir(exist_ok=True)
        suffix = f".{time.time_ns()}"  # Two runs within a second would share a name.
        self._events = EventsWriter(str(self._local / "tensorboard" / "events"), suffix)
        self._resources.callback(self._events.close)
        self._add_event(resumed_step + 1, session_log=SessionLog(status=SessionLog.START))
        self._synced_at = time.monotonic()

    def write(self, step: int, values: dict[str, float]) -> None:
        self._file.write(json.dumps({"step": step, **values}).encode() + b"\n")
        self._file.flush()
        for name, value in values.items():
            self._add_event(step, summary=scalar(name, value))
        self._events.flush()
        if time.monotonic() - self._synced_at > _UPLOAD_SECONDS:
            self.sync()

    def sync(self) -> None:
        """Call before a checkpoint, so that no run resumes past the end of its log."""
        os.fsync(self._file.fileno())
        if self._local != self._folder:
            for path in [self._local / "metrics.jsonl", *self._local.glob("tensorboard/*")]:
                copy_file(path, self._folder / str(path.relative_to(self._local)))
        self._synced_at = time.monotonic()

    def close(self) -> None:
        self._resources.close()

    def _add_event(self, step: int, **content: Any) -> None:
        self._events.write_event(Event(wall_time=time.time(), step=step, **content))
