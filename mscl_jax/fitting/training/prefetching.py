"""Prepares the coming steps' batches in a thread, while the devices work on this one."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

from mscl_jax.core.types import Batch

_BATCHES_AHEAD = 3


class Prefetcher:
    """Steps may be asked for in any order, since a batch depends on its step alone."""

    def __init__(self, prepare: Callable[[int], Batch], total_steps: int) -> None:
        self._prepare, self._total_steps = prepare, total_steps
        self._thread = ThreadPoolExecutor(1, "mscl-batches")
        self._coming: dict[int, Future[Batch]] = {}

    def __getitem__(self, step: int) -> Batch:
        wanted = [step, *range(step + 1, min(step + 1 + _BATCHES_AHEAD, self._total_steps))]
        self._coming = {
            at: self._coming.get(at) or self._thread.submit(self._prepare, at) for at in wanted
        }
        return self._coming.pop(step).result()
