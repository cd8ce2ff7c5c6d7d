"""Keeps slow imports off a run's clock."""

import contextlib
import importlib
import sys
import threading
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

# Only a command sets it: a library that has found no PyTorch does without it for good.
needs_no_torch = threading.Event()


@contextlib.contextmanager
def hiding_torch() -> Iterator[None]:
    """transformers and tensorboardX take seconds to import PyTorch wherever they find it."""
    with contextlib.ExitStack() as stack:
        if needs_no_torch.is_set() and "torch" not in sys.modules:
            sys.modules["torch"] = None  # type: ignore[assignment]
            stack.callback(sys.modules.pop, "torch")
        yield


@contextlib.contextmanager
def importing_meanwhile(names: Iterable[str]) -> Iterator[None]:
    """Beside work that runs no Python, such as compiling. A failure shows where one is used."""
    with ThreadPoolExecutor(1, "mscl-imports") as thread:
        for name in names:
            thread.submit(importlib.import_module, name)
        yield
