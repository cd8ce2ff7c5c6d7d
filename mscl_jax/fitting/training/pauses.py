"""Turns the clock, SIGTERM and Ctrl-C into steps at which every host saves, or saves and stops."""

import collections
import enum
import os
import signal
import threading
import time
from types import FrameType
from typing import Any, Self

import jax
import numpy as np

from mscl_jax.core import hosts
from mscl_jax.core.devices import put, replicated, split_along
from mscl_jax.fitting.setup import Setup


class Pause(enum.IntEnum):
    """Of several hosts' wishes, the greatest holds."""

    NONE = 0
    SAVE = 1
    STOP = 2


class Pauses:
    """Handles the signals within a `with` block."""

    def __init__(self, setup: Setup, can_save: bool = True) -> None:
        self._mesh, self._received, self._can_save = setup.mesh, 0, can_save
        self._steps_ahead, self._minutes = setup.steps_ahead, setup.config.train.checkpoint_minutes
        self.restart_timer()
        self._votes: collections.deque[jax.Array] = collections.deque()
        self._count = jax.jit(
            lambda ballots, _: ballots.max(), out_shardings=replicated(setup.mesh), keep_unused=True
        )
        self._earlier_handlers: dict[int, Any] = {}

    def __enter__(self) -> Self:
        if self._can_save and threading.current_thread() is threading.main_thread():
            for number in [signal.SIGINT, signal.SIGTERM]:
                self._earlier_handlers[number] = signal.signal(number, self._handle)
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._earlier_handlers.items():
            signal.signal(number, handler)

    def restart_timer(self) -> None:
        self._due = time.monotonic() + 60 * self._minutes

    def poll(self, step_output: jax.Array) -> Pause:
        """What to do after this step. Every host gets the same answer."""
        wish = Pause.STOP if self._received else Pause.NONE
        if not wish and hosts.is_primary() and time.monotonic() >= self._due:
            wish = Pause.SAVE
            self.restart_timer()
        if jax.process_count() == 1:
            return wish
        ballots = np.full(self._mesh.size, wish, np.int32)
        # Waiting for the output puts the vote after the step's collectives on every host.
        self._votes.append(self._count(put(ballots, split_along(self._mesh, 0)), step_output))
        return Pause(int(self._votes.popleft()) if len(self._votes) > self._steps_ahead else 0)

    def signal_number(self) -> int:
        """What any host has received so far, or 0."""
        return max(hosts.gather(self._received))

    def _handle(self, number: int, frame: FrameType | None) -> None:
        if self._received == number == signal.SIGINT:
            raise KeyboardInterrupt
        self._received = int(number)
        os.write(2, b"\nSaving, then stopping. A second Ctrl-C stops at once.\n")
