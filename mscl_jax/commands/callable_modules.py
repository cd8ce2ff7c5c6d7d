"""Importing `mscl_jax.auto` hides the function of that name, so the module can be called too."""

import importlib
import sys
import types
from typing import Any


class _Callable(types.ModuleType):
    def __call__(self, *arguments: Any, **options: Any) -> Any:
        api = importlib.import_module("mscl_jax.api")
        return getattr(api, self.__name__.rpartition(".")[2])(*arguments, **options)


def make_callable(name: str) -> None:
    sys.modules[name].__class__ = _Callable
