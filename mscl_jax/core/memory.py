"""The host's memory: what is free, what this process holds, and a limit on that."""

import contextlib
import contextvars
import math
from collections.abc import Iterator
from pathlib import Path

import psutil

from mscl_jax.core.process import release_freed_memory

_limit = contextvars.ContextVar("limit", default=math.inf)
_GROUPS, _MEMBERSHIPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
# For each version of Linux's control groups: a group's limit, its use, and the part of that use
# which is cached files, and so is given up on demand.
_GROUP_FILES = {
    "": ("memory.max", "memory.current", "inactive_file"),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
}


def resident_bytes() -> int:
    return psutil.Process().memory_info().rss


def usable_bytes() -> int:
    """What this process holds, and what its machine, its container or its job could add."""
    return resident_bytes() + min([psutil.virtual_memory().available, *_room_in_groups()])


def _room_in_groups() -> Iterator[int]:
    lines = _MEMBERSHIPS.read_text().splitlines() if _MEMBERSHIPS.exists() else []
    for _, controller, path in (line.split(":", 2) for line in lines):
        if controller not in _GROUP_FILES:
            continue
        limit, used, cached = _GROUP_FILES[controller]
        group = Path(path.lstrip("/"))
        for folder in (_GROUPS / controller / part for part in [group, *group.parents]):
            with contextlib.suppress(OSError, ValueError, KeyError):  # It has no limit.
                counts = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
                taken = int((folder / used).read_text()) - int(counts[cached])
                yield int((folder / limit).read_text()) - taken


@contextlib.contextmanager
def limited_to(size: float) -> Iterator[None]:
    token = _limit.set(size)
    try:
        yield
    finally:
        _limit.reset(token)


def check() -> None:
    """Raises a `MemoryError` within `limited_to`, before the system would kill the process."""
    if (limit := _limit.get()) < math.inf and resident_bytes() > limit:
        release_freed_memory()
        if resident_bytes() > limit:
            raise MemoryError(f"It needs more than {limit / 1e9:.1f} GB of memory.")
