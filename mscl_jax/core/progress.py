"""Lets a long pass over the data show how far it is, without knowing of any console."""

import contextlib
import contextvars
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

Item = TypeVar("Item")
# From what is being done, and for how many items if that is known, to a way to report the count.
Display = Callable[[str, int | None], contextlib.AbstractContextManager[Callable[[int], None]]]

REPORT_EVERY = 20_000  # A shorter pass is not shown at all.
_display: contextvars.ContextVar[Display | None] = contextvars.ContextVar("display", default=None)


@contextlib.contextmanager
def displayed_by(display: Display | None) -> Iterator[None]:
    token = _display.set(display)
    try:
        yield
    finally:
        _display.reset(token)


def tracked(items: Iterable[Item], action: str, total: int | None = None) -> Iterator[Item]:
    display, report = _display.get(), None
    with contextlib.ExitStack() as stack:
        for count, item in enumerate(items, 1):
            if display and count % REPORT_EVERY == 0:
                report = report or stack.enter_context(display(action, total))
                report(count)
            yield item
