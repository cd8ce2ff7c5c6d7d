"""Errors that the commands print without a traceback."""

import difflib
from collections.abc import Iterable, Sequence


class UserError(ValueError):
    """A mistake in a config, flag or file. The message names the cause and the remedy."""


class Damaged(UserError):
    """A stored file that is cut short or corrupt."""


class RunError(RuntimeError):
    """A run that could not go on: it diverged, or ran out of memory or disk."""


class DamagedCheckpoint(RunError):
    """There is none left that a run could resume from."""


class Stopped(Exception):
    """A run that saved and ended on a signal."""

    def __init__(self, signal_number: int, message: str) -> None:
        super().__init__(f"{message} Run the same command to resume.")
        self.signal_number = signal_number


def require(condition: bool, message: str) -> None:
    if not condition:
        raise UserError(message)


def unknown(kind: str, name: str, choices: Iterable[str]) -> UserError:
    """The error for a name that is not among `choices`, with the nearest one suggested."""
    known = sorted(choices)
    nearest = difflib.get_close_matches(name, known, n=1)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    return UserError(f"Unknown {kind} {name!r}.{hint} Choose from: {listed(known, 150)}.")


def listed(names: Sequence[str], most: int = 20) -> str:
    return ", ".join(names[:most]) + f" and {len(names) - most} more" * (len(names) > most)
