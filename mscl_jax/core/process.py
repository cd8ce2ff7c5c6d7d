"""Settings of the whole process. Importing the package changes none of them."""

import atexit
import ctypes
import gc
import logging
import os
import platform
import shutil
import sys
import textwrap
import warnings
from pathlib import Path

from mscl_jax.core.files import cache_folder

_MOST_MEMORY_MAPS = 40_000  # Each compiled program holds hundreds, and Linux allows 65,530.
_OBJECTS_BETWEEN_COLLECTIONS = 100_000
_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4  # From glibc's malloc.h.


def wrapped(message: str) -> str:
    """Broken between words if it goes to a terminal. A log keeps each message on its line."""
    if not sys.stderr.isatty():
        return message
    width = shutil.get_terminal_size().columns
    wrapper = textwrap.TextWrapper(width, break_long_words=False, break_on_hyphens=False)
    return "\n".join(map(wrapper.fill, message.split("\n")))


class _Wrapping(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return wrapped(super().format(record))


def configure_process() -> None:
    """What a command sets up: messages on standard error, a cache of programs, and memory."""
    logger = logging.getLogger("mscl_jax")
    logger.handlers, logger.propagate = [logging.StreamHandler()], False
    logger.handlers[0].setFormatter(_Wrapping())
    logger.setLevel(logging.INFO)
    # Orbax logs a traceback for each error that it goes on to raise.
    logging.getLogger("absl").filters = [lambda record: not record.exc_info]
    # When one of its reads fails, it abandons the others, which complain later.
    warnings.filterwarnings("ignore", "coroutine '.*' was never awaited", RuntimeWarning)
    if sys.unraisablehook is sys.__unraisablehook__:
        sys.unraisablehook = _unless_abandoned
    keep_freed_memory()
    if sys.modules.get("jax"):  # A command that may do without it sets it up when it is needed.
        configure_jax()


def _unless_abandoned(unraisable: "sys.UnraisableHookArgs") -> None:
    if str(unraisable.exc_value) != "Event loop is closed":
        sys.__unraisablehook__(unraisable)


def configure_jax() -> None:
    import jax

    enable_compilation_cache()
    jax.config.update("jax_cpu_enable_async_dispatch", False)


def enable_compilation_cache() -> None:
    """Keeps compiled programs between runs, unless the user has given JAX a cache already."""
    import jax

    if jax.config.values["jax_compilation_cache_dir"] is None:
        jax.config.update("jax_compilation_cache_dir", str(cache_folder("compiled")))


def collect_garbage_seldom() -> None:
    """Importing and tracing make millions of objects that last, and each search visits them."""
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)


def keep_freed_memory() -> None:
    """On a CPU, a step then reuses the last one's working memory, and faults no page in afresh.

    glibc can keep so large a block for the main thread alone, so steps must be dispatched there.
    """
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_MMAP_MAX, 0)
        ctypes.CDLL(None).mallopt(_M_TRIM_THRESHOLD, -1)


def share_gpus() -> None:
    """Call before JAX starts its devices, or this process claims three quarters of each GPU."""
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


def release_freed_memory() -> None:
    """Hands freed heap back to the system: glibc would keep hundreds of megabytes of it."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def release_programs() -> None:
    """Forgets all that was traced and compiled, and hands back the memory that nothing uses."""
    import jax

    jax.clear_caches()
    gc.collect()
    release_freed_memory()


def bound_compiled_programs() -> None:
    """Call between runs: XLA crashes when the process runs out of memory maps."""
    maps = Path("/proc/self/maps")
    if maps.exists() and maps.read_bytes().count(b"\n") > _MOST_MEMORY_MAPS:
        release_programs()
