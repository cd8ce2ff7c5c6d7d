"""How far a sweep has come, from its folder alone, so that any machine can ask."""

import contextlib
import dataclasses
import json
import platform
import statistics
import threading
import time
from collections.abc import Iterator
from typing import Self

from mscl_jax.core.errors import require
from mscl_jax.core.files import write_bytes
from mscl_jax.core.storage import Location
from mscl_jax.fitting.stopwatch import read_seconds
from mscl_jax.studies.sweeps import folder
from mscl_jax.studies.sweeps.records import labels_of

_BEAT_SECONDS = 20
_SILENT_SECONDS = 120  # Long enough for clocks that differ a little.


def _beat_file(sweep: Location, name: str) -> Location:
    return sweep / "running" / name


@contextlib.contextmanager
def running(sweep: Location, name: str) -> Iterator[None]:
    """Keeps saying that this machine is at work on the run."""
    path, ended, started = _beat_file(sweep, name), threading.Event(), time.time()

    def beat() -> None:
        while True:
            with contextlib.suppress(Exception):  # It only informs.
                write_bytes(path, json.dumps([platform.node(), started, time.time()]).encode())
            if ended.wait(_BEAT_SECONDS):
                return

    (thread := threading.Thread(target=beat, daemon=True)).start()
    try:
        yield
    finally:
        ended.set()
        thread.join()
        with contextlib.suppress(Exception):
            path.unlink()


@dataclasses.dataclass(frozen=True)
class SweepStatus:
    labels: dict[str, str]  # Like the rest, by the runs' names.
    done: dict[str, float | None]  # With the seconds that each took.
    running: dict[str, tuple[str, float]]  # Each one's host, and its seconds so far.
    failed: dict[str, str]

    @classmethod
    def of(cls, sweep: Location) -> Self:
        configs = folder.read_manifest(sweep)
        require(bool(configs), f"{sweep} holds no sweep that has started.")
        status = cls(labels_of(configs), {}, {}, {})
        for name in configs:
            if folder.is_finished(sweep, name):
                status.done[name] = read_seconds(folder.run_folder(sweep, name)).get("total")
            elif beat := _last_beat(sweep, name):
                status.running[name] = beat
            elif (failure := folder.failure_file(sweep, name)).exists():
                status.failed[name] = "".join(failure.read_text().splitlines()[1:2])
        return status

    @property
    def waiting(self) -> int:
        return len(self.labels) - len(self.done) - len(self.running) - len(self.failed)

    @property
    def seconds_left(self) -> float | None:
        """If the other runs are like those that have finished, and as many go on at once."""
        if not (times := [seconds for seconds in self.done.values() if seconds]):
            return None
        usual = statistics.fmean(times)
        begun = sum(max(usual - spent, 0) for _, spent in self.running.values())
        return (begun + self.waiting * usual) / max(len(self.running), 1)


def _last_beat(sweep: Location, name: str) -> tuple[str, float] | None:
    with contextlib.suppress(FileNotFoundError, ValueError):
        host, started, last = json.loads(_beat_file(sweep, name).read_bytes())
        if time.time() - last < _SILENT_SECONDS:
            return host, time.time() - started
    return None
