"""What every command shares: the process's settings, and errors without a traceback."""

import argparse
import contextlib
import errno
import functools
import importlib
import os
import shlex
import signal
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from types import FrameType

from mscl_jax.core.errors import RunError, Stopped, UserError
from mscl_jax.core.imports import needs_no_torch
from mscl_jax.core.process import collect_garbage_seldom, configure_process, wrapped

COMMANDS = {
    "From a table to a model": {
        "auto": "find the best model within a time, and forecast its score",
        "train": "train one model, with settings of your own",
    },
    "Use and ship a model": {
        "predict": "add predictions to a table",
        "evaluate": "score or estimate it on a table, or pick rows to label",
        "update": "teach it new rows or labels",
        "export": "write it for ONNX Runtime or for PyTorch",
        "distil": "teach a small, fast model the answers of a large one",
        "ensemble": "join several models into one",
    },
    "Study the methods": {
        "sweep": "train every run of a grid",
        "report": "turn runs into tables and figures",
        "analyze": "show a model's domains, confusions and likely shortcuts",
        "soup": "average the weights of runs that differ in seed",
    },
    "Use accelerators": {
        "plan": "say whether a config fits a device's memory",
        "selfcheck": "check that this machine computes rightly, and time it",
    },
}
_GRACE_SECONDS = 2


def _parser() -> argparse.ArgumentParser:
    groups = [
        "\n".join([f"{purpose}:", *(f"  {name:<11}{words}" for name, words in commands.items())])
        for purpose, commands in COMMANDS.items()
    ]
    parser = argparse.ArgumentParser(
        "mscl",
        "mscl COMMAND [FLAGS]",
        "\n\n".join(["Text classifiers that keep working on domains they never saw.", *groups]),
        "Start with: mscl auto --input=TABLE\nmscl COMMAND --help lists a command's flags.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    names = [name for commands in COMMANDS.values() for name in commands]
    parser.add_argument("command", choices=names, help=argparse.SUPPRESS)
    return parser


def main(name: str = "") -> int:
    """Runs the command of that name, or else the one that the first argument names."""
    arguments, start = sys.argv[1:], time.monotonic()
    if not name:
        name, arguments = _parser().parse_args(arguments[:1] or ["--help"]).command, arguments[1:]
    if name != "selfcheck":  # It times PyTorch.
        needs_no_torch.set()
    collect_garbage_seldom()
    command = importlib.import_module(f"mscl_jax.commands.{name}").main
    return run_command(
        functools.partial(command, started=start) if name == "auto" else command, arguments
    )


def run_command(command: Callable[[list[str]], None], arguments: list[str]) -> int:
    """Returns the exit status: 2 for a user's mistake, 1 for a failed run, 128 + a signal's."""
    configure_process()
    try:
        command(arguments)
    except Stopped as stopped:
        print(stopped, file=sys.stderr)
        return 128 + stopped.signal_number
    except (UserError, RunError, OSError) as error:
        is_full = isinstance(error, OSError) and error.errno in {errno.ENOSPC, errno.EDQUOT}
        remedy = ". Free some space, then run the same command again." if is_full else ""
        print(wrapped(f"error: {error}{remedy}"), file=sys.stderr)
        is_bad_path = isinstance(error, PermissionError | NotADirectoryError | FileExistsError)
        return _fail(2 if is_bad_path or isinstance(error, UserError) else 1)
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        return _fail(130)
    except Exception:
        if not _has_other_hosts():
            raise
        traceback.print_exc()
        print("error: This host or another has failed. Rerun on all to resume.", file=sys.stderr)
        return _fail(1)
    return 0


def _has_other_hosts() -> bool:
    return bool(sys.modules.get("jax")) and sys.modules["jax"].distributed.is_initialized()


def _fail(status: int) -> int:
    """One of several hosts leaves at once: an orderly exit would wait minutes for the others."""
    if _has_other_hosts():
        sys.stdout.flush()
        if sys.modules["jax"].process_index() == 0:
            time.sleep(_GRACE_SECONDS)  # Others abort when it leaves, and have errors to print.
        os._exit(status)
    return status


@contextlib.contextmanager
def stopping_on_signals(message: str) -> Iterator[None]:
    def stop(number: int, frame: FrameType | None) -> None:
        raise Stopped(number, message)

    with contextlib.ExitStack() as stack:
        for number in [signal.SIGINT, signal.SIGTERM]:
            stack.callback(signal.signal, number, signal.signal(number, stop))
        yield


def suggest(command: str, **flags: object) -> None:
    """Prints the likely next command."""
    words = (f"--{name}={shlex.quote(str(value))}" for name, value in flags.items())
    print(f"Next: mscl {command}", *words)


def suggest_predicting(model: object) -> None:
    suggest("predict", model=model, input="TABLE", output="predictions.csv")
