"""A hash of what a user's objective or encoder computes, so that an edited one is another run."""

import copy
import dataclasses
import dis
import functools
import hashlib
import inspect
import site
import sys
import sysconfig
import types
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from mscl_jax.objectives.base import Objective

_LIBRARIES = (
    *site.getsitepackages(),
    site.getusersitepackages(),
    sysconfig.get_path("stdlib"),
    str(Path(__file__).parents[1]) + "/",
    "<frozen",
)
_CONSTANTS = (bool, int, float, complex, str, bytes, types.NoneType)
_FIRST_SEEN: dict[int, tuple[Any, Any]] = {}  # Holding the original keeps its id taken.


def code_hash(objective: Objective) -> str:
    """Covers its methods and fields, and the functions and constants of the user's that they name.

    It reads bytecode, which a notebook has too and a comment does not change, but a new version
    of Python does.
    """
    fields = [getattr(objective, field.name) for field in dataclasses.fields(objective)]
    return subclass_hash(type(objective), Objective, fields)


def subclass_hash(subclass: type, base: type, fields: Iterable[Any] = ()) -> str:
    """The same for what any class adds to one of ours."""
    seen: set[int] = set()
    classes = [kind for kind in subclass.__mro__ if kind not in base.__mro__]
    methods = [_members(kind, seen, is_own=True) for kind in classes]
    described = [methods, [_describe(field, seen) for field in fields if callable(field)]]
    digest = hashlib.sha256(repr(described).encode()).hexdigest()[:12]
    return f"python{sys.version_info.major}.{sys.version_info.minor}-{digest}"


def _members(kind: type, seen: set[int], is_own: bool = False) -> list[Any]:
    """An objective's own methods count even when its package is installed as a library."""
    seen.add(id(kind))
    # The other special names, and `replace`, are Python's and Flax's additions.
    return [
        (name, _describe(value, seen, is_own))
        for name, value in sorted(vars(kind).items())
        if name == "__call__" or not (name.startswith("__") or name == "replace")
    ]


def _describe(value: Any, seen: set[int], is_own: bool = False) -> Any:
    """Plain data with no address in it. Of a library's code, only the name."""
    if isinstance(value, property):
        value = value.fget
    if isinstance(value, _CONSTANTS):
        return value
    if isinstance(value, types.CodeType):
        return value.co_code, value.co_names, _describe(value.co_consts, seen)
    if isinstance(value, functools.partial):
        return _describe([value.func, value.args, value.keywords], seen)
    if isinstance(value, set | frozenset):
        return sorted(repr(_describe(member, seen)) for member in value)
    if isinstance(value, tuple | list | dict):
        return [_describe(v, seen) for v in (value.items() if isinstance(value, dict) else value)]
    if isinstance(value, type):
        is_new = id(value) not in seen and not _is_library(sys.modules.get(value.__module__))
        return _members(value, seen) if is_new else value.__qualname__
    if hasattr(value, "tolist"):
        return value.tolist()
    value = inspect.unwrap(value)  # Of `jax.jit`, `staticmethod` and the like.
    if isinstance(value, types.FunctionType):
        is_followed = is_own or not value.__code__.co_filename.startswith(_LIBRARIES)
        return _function(value, seen) if is_followed and id(value) not in seen else value.__name__
    if isinstance(value, types.ModuleType | types.BuiltinFunctionType):
        return value.__name__
    is_record = dataclasses.is_dataclass(value) and id(value) not in seen
    seen.add(id(value))
    fields = [getattr(value, f.name) for f in dataclasses.fields(value)] if is_record else []
    return _describe([type(value), fields], seen)


def _function(function: types.FunctionType, seen: set[int]) -> Any:
    seen.add(id(function))
    code, scope = function.__code__, function.__globals__
    named = [scope[name] for name in _names(code, "LOAD_GLOBAL") if name in scope]
    for module in [vars(v) for v in named if inspect.ismodule(v) and not _is_library(v)]:
        named += [module[name] for name in _names(code, "LOAD_") if name in module]
    named += inspect.getclosurevars(function).nonlocals.values()
    defaults = function.__defaults__, function.__kwdefaults__
    return _describe([code, defaults, [*map(_as_first_seen, named)]], seen)


def _names(code: types.CodeType, operation: str) -> list[str]:
    """Those that such operations read, here or in the functions within."""
    own = [i.argval for i in dis.get_instructions(code) if i.opname.startswith(operation)]
    inner = [_names(v, operation) for v in code.co_consts if isinstance(v, types.CodeType)]
    return sorted({name for name in own if name in code.co_names}.union(*inner))


def _as_first_seen(value: Any) -> Any:
    """Training may fill a cache or a list of the user's, and that is no edit."""
    if not isinstance(value, list | dict | set):
        return value
    return _FIRST_SEEN.setdefault(id(value), (value, copy.copy(value)))[1]


def _is_library(module: types.ModuleType | None) -> bool:
    """A config file leaves no module behind, and a notebook's has no file."""
    if module is None or module.__name__ == "__main__":
        return False
    return (getattr(module, "__file__", None) or "<frozen").startswith(_LIBRARIES)
