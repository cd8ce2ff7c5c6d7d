"""Settings of the whole process. Importing the package changes none of them."""

import ctypes
import gc
import logging
import platform
from pathlib import Path

import jax

from mscl_jax.runtime.files import cache_folder

_MOST_MEMORY_MAPS = 40_000  # Each compiled program holds hundreds, and Linux allows 65,530.


def configure_process() -> None:
    """What a command sets up: messages on standard error, and a cache of compiled programs."""
    logger = logging.getLogger("mscl_jax")
    logger.handlers, logger.propagate = [logging.StreamHandler()], False
    logger.setLevel(logging.INFO)
    # Orbax logs a traceback for each error that it goes on to raise.
    logging.getLogger("absl").filters = [lambda record: not record.exc_info]
    enable_compilation_cache()


def enable_compilation_cache() -> None:
    """Keeps compiled programs between runs, unless the user has given JAX a cache already."""
    if jax.config.values["jax_compilation_cache_dir"] is None:
        jax.config.update("jax_compilation_cache_dir", str(cache_folder("compiled")))


def release_compiler_memory() -> None:
    """Hands freed heap back to the system: glibc would keep hundreds of megabytes of it."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def bound_compiled_programs() -> None:
    """Call between runs: XLA crashes when the process runs out of memory maps."""
    maps = Path("/proc/self/maps")
    if maps.exists() and maps.read_bytes().count(b"\n") > _MOST_MEMORY_MAPS:
        jax.clear_caches()
        gc.collect()
