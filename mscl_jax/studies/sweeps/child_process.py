"""A sweep without a cluster. Its runs are in a child process, so that a crash costs only one."""

import collections
import contextlib
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Generator
from multiprocessing.connection import Connection

from mscl_jax.core.errors import Stopped
from mscl_jax.studies.sweeps.workers import Ending, Worker


def in_a_child(
    work: Callable[[Connection], None], names: list[str]
) -> Generator[Ending, None, None]:
    """`work` is the process's entry point, which calls `serve`."""
    context, waiting = multiprocessing.get_context("spawn"), collections.deque(names)
    while waiting:
        ours, theirs = context.Pipe()
        (child := context.Process(target=work, args=(theirs,))).start()
        theirs.close()
        try:
            error = None
            while waiting and not error:  # After a CUDA error, every later run would fail too.
                try:
                    ours.send(name := waiting.popleft())
                    error = ours.recv()
                except (EOFError, OSError):
                    child.join()
                    error = _explain_exit(child.exitcode or 0)
                yield name, error
        except BaseException:
            child.terminate()  # In training, this saves first.
            raise
        finally:
            ours.close()
            child.join()


def _explain_exit(status: int) -> str:
    if abs(status) % 128 in {signal.SIGINT, signal.SIGTERM}:
        raise Stopped(abs(status) % 128, "The sweep's worker was told to stop.")
    cause = ", as when memory runs out" if status == -signal.SIGKILL else ""
    return f"Its process died with status {status}{cause}."


def serve(pipe: Connection, make_worker: Callable[[], Worker]) -> None:
    threading.Thread(target=_die_with_parent, daemon=True).start()
    worker = make_worker()
    with contextlib.suppress(EOFError, BrokenPipeError):
        while name := pipe.recv():
            pipe.send(worker.attempt(name))


def _die_with_parent() -> None:
    """An orphan would keep its run's folder locked against the sweep's rerun."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
