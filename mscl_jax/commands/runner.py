"""What every command shares: the process's settings, and errors without a traceback."""

import argparse
import errno
import importlib
import os
import sys
import time
import traceback
from collections.abc import Callable

import jax

from mscl_jax.errors import RunError, Stopped, UserError
from mscl_jax.runtime.process import configure_process

COMMANDS = ["train", "predict", "evaluate", "export", "plan", "sweep", "report", "analyze", "soup"]
COMMANDS += ["ensemble", "selfcheck"]
_GRACE_SECONDS = 2


def main(name: str = "") -> int:
    """Runs the command of that name, or else the one that the first argument names."""
    arguments = sys.argv[1:]
    if not name:
        parser = argparse.ArgumentParser("mscl", description="Text classifiers for unseen domains.")
        parser.add_argument("command", choices=COMMANDS, help="see mscl COMMAND --help")
        name, arguments = parser.parse_args(arguments[:1]).command, arguments[1:]
    return run_command(importlib.import_module(f"mscl_jax.commands.{name}").main, arguments)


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
        print(f"error: {error}{remedy}", file=sys.stderr)
        is_bad_path = isinstance(error, PermissionError | NotADirectoryError | FileExistsError)
        return _fail(2 if is_bad_path or isinstance(error, UserError) else 1)
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        return _fail(130)
    except Exception:
        if not jax.distributed.is_initialized():
            raise
        traceback.print_exc()
        print("error: This host or another has failed. Rerun on all to resume.", file=sys.stderr)
        return _fail(1)
    return 0


def _fail(status: int) -> int:
    """One of several hosts leaves at once: an orderly exit would wait minutes for the others."""
    if jax.distributed.is_initialized():
        sys.stdout.flush()
        if jax.process_index() == 0:
            time.sleep(_GRACE_SECONDS)  # Others abort when it leaves, and have errors to print.
        os._exit(status)
    return status
