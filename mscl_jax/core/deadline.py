"""Lets a caller put a time limit on long work, which checks it between its steps."""

import contextlib
import contextvars
import math
import time
from collections.abc import Iterator

_due = contextvars.ContextVar("due", default=math.inf)


class OutOfTime(Exception):
    """Raised only within `limited_to`."""


@contextlib.contextmanager
def limited_to(seconds: float) -> Iterator[None]:
    token = _due.set(min(_due.get(), time.monotonic() + seconds))
    try:
        yield
    finally:
        _due.reset(token)


def check() -> None:
    if time.monotonic() > _due.get():
        raise OutOfTime
