"""Classes by their kind: ours, and those that a user's files define."""

import functools
import os
from pathlib import Path
from typing import Any, Self

from mscl_jax.core.errors import UserError, listed, require
from mscl_jax.core.files import run_file


def is_built_in(kind: type) -> bool:
    return kind.__module__.startswith("mscl_jax.")


@functools.cache
def _run_plugins(files: str) -> None:
    for file in filter(None, files.split(os.pathsep)):
        run_file(Path(file).expanduser())


class Registry(dict[str, Any]):
    def __init__(self, what: str) -> None:
        self._what = what

    def add(self, subclass: type) -> None:
        """If it sets `kind`. A user's may come again, since a file may be run twice."""
        if kind := vars(subclass).get("kind"):
            is_free = not is_built_in(self.get(kind, object))
            require(is_free, f"The {self._what} {kind!r} exists. Choose another kind.")
            self[kind] = subclass

    def with_plugins(self) -> Self:
        # No sooner than needed: a user's file may start the devices, which must wait for the hosts.
        _run_plugins(os.environ.get("MSCL_ENCODERS", ""))
        return self

    def __missing__(self, kind: str) -> Any:
        if kind in self.with_plugins():
            return self[kind]
        raise UserError(
            f"The {self._what} {kind!r} is none of: {listed(list(self))}. If it is yours, import "
            "the file that defines it, or name that file in the environment variable MSCL_ENCODERS."
        )
