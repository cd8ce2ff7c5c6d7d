"""Turns SIGTERM and Ctrl-C into a step at which every host saves and stops."""

import collections
import os
import signal
import threading
from types import FrameType
from typing import Any, Self

import jax
import numpy as np
from jax.sharding import Mesh

from mscl_jax.runtime import hosts
from mscl_jax.runtime.devices import put, replicated, split_along

_VOTES_AHEAD = 2  # A vote is read this many steps later, when reading it makes no device wait.


class StopRequests:
    """Handles the signals within a `with` block."""

    def __init__(self, mesh: Mesh) -> None:
        self._mesh, self._received = mesh, 0
        self._votes: collections.deque[jax.Array] = collections.deque()
        self._count = jax.jit(
            lambda ballots, _: ballots.max(), out_shardings=replicated(mesh), keep_unused=True
        )
        self._earlier_handlers: dict[int, Any] = {}

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            for number in [signal.SIGINT, signal.SIGTERM]:
                self._earlier_handlers[number] = signal.signal(number, self._handle)
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._earlier_handlers.items():
            signal.signal(number, handler)

    def poll(self, step_output: jax.Array) -> bool:
        """Whether to stop after this step. Every host gets the same answer."""
        if jax.process_count() == 1:
            return bool(self._received)
        ballots = np.full(self._mesh.size, self._received, np.int32)
        # Waiting for the output puts the vote after the step's collectives on every host.
        self._votes.append(self._count(put(ballots, split_along(self._mesh, 0)), step_output))
        return len(self._votes) > _VOTES_AHEAD and bool(self._votes.popleft())

    def signal_number(self) -> int:
        """What any host has received so far, or 0."""
        return max(hosts.gather(self._received))

    def _handle(self, number: int, frame: FrameType | None) -> None:
        if self._received == number == signal.SIGINT:
            raise KeyboardInterrupt
        self._received = int(number)
        os.write(2, b"\nSaving, then stopping. A second Ctrl-C stops at once.\n")
