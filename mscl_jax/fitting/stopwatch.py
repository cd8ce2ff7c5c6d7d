"""Where a run's time goes. It is kept apart from the results, which a rerun repeats exactly."""

import contextlib
import time
from collections.abc import Iterator

from mscl_jax.core import hosts
from mscl_jax.core.errors import Damaged
from mscl_jax.core.files import read_json, write_json
from mscl_jax.core.storage import Location

_FILE, _FORMAT_VERSION = "seconds.json", 1
PARTS = ("compiling", "training", "validation", "total")


def read_seconds(folder: Location) -> dict[str, float]:
    """Nothing for a run that has no such record."""
    with contextlib.suppress(Damaged, FileNotFoundError):
        return read_json(folder / _FILE, _FORMAT_VERSION)
    return {}


class Stopwatch:
    """A run that resumes goes on from the times at its last save."""

    def __init__(self) -> None:
        self.seconds, self._started = dict.fromkeys(PARTS, 0.0), time.perf_counter()
        self._folder: Location | None = None

    def keep_in(self, folder: Location, has_begun: bool) -> None:
        earlier = read_seconds(folder)
        # Of a run that began without this record, only part of the time could be told.
        self._folder = folder if earlier or not has_begun else None
        self.seconds = {part: self.seconds[part] + earlier.get(part, 0) for part in PARTS}

    def add(self, part: str, seconds: float) -> None:
        self.seconds[part] += seconds

    @contextlib.contextmanager
    def timing(self, part: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.add(part, time.perf_counter() - start)

    def save(self) -> None:
        self.add("total", (now := time.perf_counter()) - self._started)
        self._started = now
        if self._folder and hosts.is_primary():
            rounded = {part: round(self.seconds[part], 2) for part in PARTS}
            write_json(self._folder / _FILE, rounded, _FORMAT_VERSION)
