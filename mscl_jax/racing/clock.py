"""A race's budget."""

import contextlib
import math
import time
from collections.abc import Iterator

_NEAR = 0.85


def is_far_below(real: float, estimate: float) -> bool:
    return real < _NEAR * estimate


class Clock:
    """Work is charged at its estimate, or at its real time if the sum of that is more.

    So a machine that runs a little faster today makes the same choices, and just ends sooner. An
    estimate that was clearly too high is refunded.
    """

    def __init__(self, budget: float, started: float, spent_before: float = 0.0) -> None:
        self.budget, self._origin = budget, started - spent_before
        self._charged = spent_before

    @property
    def elapsed(self) -> float:
        """Downloads aside."""
        return time.monotonic() - self._origin

    @property
    def left(self) -> float:
        return self.budget - max(self.elapsed, self._charged)

    def charge(self, estimate: float, real: float = math.inf) -> None:
        self._charged += real if is_far_below(real, estimate) else estimate

    @contextlib.contextmanager
    def downloading(self) -> Iterator[None]:
        """A download that fails is not spared."""
        start = time.monotonic()
        yield
        self._origin += time.monotonic() - start
