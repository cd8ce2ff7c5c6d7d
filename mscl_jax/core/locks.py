"""Locks between processes."""

import contextlib
import functools
import hashlib
import itertools
import logging
import os
import threading
import time
from collections.abc import Iterator
from typing import Any

import filelock

from mscl_jax.core.errors import UserError
from mscl_jax.core.files import cache_folder
from mscl_jax.core.storage import Location, create_once, explaining_failure, is_remote

_logger = logging.getLogger(__name__)
RENEWAL_SECONDS = 5.0
_MISSED_RENEWALS = 4  # After so many, a lease's holder counts as dead.
# The system releases it however a process ends, which filelock's soft fallback cannot promise.
_file_lock: Any = functools.partial(filelock.FileLock, fallback_to_soft=False)


class _InUse(UserError):
    def __init__(self, folder: Location) -> None:
        super().__init__(f"Another process is training in {folder}. Let it finish.")


@contextlib.contextmanager
def cache_lock(name: str) -> Iterator[None]:
    """Processes that share the cache wait here, so that one fills it and the rest find it full."""
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError):  # Some network file systems have no locks.
            stack.enter_context(_file_lock(cache_folder("locks") / name))
        yield


@contextlib.contextmanager
def locked(folder: Location) -> Iterator[None]:
    """Keeps a second run out of a folder: by a lock where there are any, or else by a lease."""
    with contextlib.ExitStack() as stack:
        try:
            lock = _leased(folder) if is_remote(folder) else _file_lock(folder / ".lock", timeout=0)
            stack.enter_context(lock)
        except filelock.Timeout as error:
            raise _InUse(folder) from error
        except OSError:
            stack.enter_context(_leased(folder))
        yield


@contextlib.contextmanager
def in_turn(folder: Location) -> Iterator[None]:
    """As `locked`, for brief work: it waits for the others."""
    with contextlib.ExitStack() as stack:
        while True:
            with contextlib.suppress(_InUse):
                stack.enter_context(locked(folder))
                break
            time.sleep(0.1)
        yield


@contextlib.contextmanager
def _leased(folder: Location) -> Iterator[None]:
    """A file that its holder keeps rewriting. Others watch for change, and so trust no clock."""
    path, owner, released = folder / ".lease", os.urandom(8).hex(), threading.Event()

    def read() -> str:
        try:
            return path.read_text()
        except FileNotFoundError:
            return ""

    def renew() -> None:
        for count in itertools.count(1):
            if released.wait(RENEWAL_SECONDS):
                return
            try:
                if (found := read()) and not found.startswith(owner):
                    _logger.error("error: Another process has taken over %s. Stopping.", folder)
                    os._exit(1)  # An orderly exit would go on writing there.
                path.write_text(f"{owner} {count}")
            except Exception as error:
                _logger.warning("Could not renew %s: %s", path, error)

    with explaining_failure(folder):
        before = read()
        if before:
            _logger.info("Checking that the last run in %s has ended.", folder)
            for _ in range(_MISSED_RENEWALS):
                if read() == before:
                    time.sleep(RENEWAL_SECONDS)
        now = read()
        # Of several that find the same dead lease, only one can make the file that is named for it.
        heir = folder / f".lease-{hashlib.sha256(before.encode()).hexdigest()[:16]}"
        if is_free := bool(now) and now == before and create_once(heir, owner):
            path.write_text(owner)
        elif not now:
            is_free = create_once(path, owner)
    if not is_free:
        raise _InUse(folder)

    renewer = threading.Thread(target=renew, daemon=True)
    renewer.start()
    try:
        yield
    finally:
        released.set()
        renewer.join()
        with contextlib.suppress(Exception):  # A lease that stays only delays the next run.
            path.unlink()
