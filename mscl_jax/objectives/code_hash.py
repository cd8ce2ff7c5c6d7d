"""A hash of what a user's objective or encoder computes, so that an edited one is another run."""

import ast
import contextlib
import copy
import dataclasses
import dis
import functools
import hashlib
import inspect
import linecache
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
_ADDED_BY_FLAX = {"replace", "parent"}
_CONSTANTS = (bool, int, float, complex, str, bytes, types.NoneType)
_FIRST_SEEN: dict[int, tuple[Any, Any]] = {}  # Holding the original keeps its id taken.


def code_hash(objective: Objective, by_bytecode: bool = False) -> str:
    """Covers its methods and fields, and the functions and constants of the user's that they name.

    It reads their syntax, which neither a comment nor a new version of Python changes. Runs of
    format 1 hold a hash `by_bytecode`.
    """
    fields = [getattr(objective, field.name) for field in dataclasses.fields(objective)]
    return subclass_hash(type(objective), Objective, fields, by_bytecode)


def subclass_hash(
    subclass: type, base: type, fields: Iterable[Any] = (), by_bytecode: bool = False
) -> str:
    """The same for what any class adds to one of ours."""
    reader = _Reader(by_bytecode)
    classes = [kind for kind in subclass.__mro__ if kind not in base.__mro__]
    methods = [reader.members(kind, is_followed=True) for kind in classes]
    described = [methods, [reader.describe(field) for field in fields if callable(field)]]
    digest = hashlib.sha256(repr(described).encode()).hexdigest()[:12]
    return f"python{sysconfig.get_python_version()}-{digest}" if by_bytecode else digest


@dataclasses.dataclass
class _Reader:
    by_bytecode: bool
    seen: set[int] = dataclasses.field(default_factory=set)

    def members(self, kind: type, is_followed: bool = False) -> list[Any]:
        """An objective's own methods count even when its package is installed as a library."""
        self.seen.add(id(kind))
        # The other special names are Python's additions.
        return [
            (name, self.describe(value, is_followed))
            for name, value in sorted(vars(kind).items())
            if name == "__call__" or not (name.startswith("__") or name in _ADDED_BY_FLAX)
        ]

    def describe(self, value: Any, is_followed: bool = False) -> Any:
        """Plain data with no address in it. Of a library's code, only the name."""
        if isinstance(value, property):
            value = value.fget
        if isinstance(value, _CONSTANTS):
            return value
        if isinstance(value, types.CodeType):
            if not self.by_bytecode and (syntax := _syntax(value)):
                return syntax
            return value.co_code, value.co_names, self.describe(value.co_consts)
        if isinstance(value, functools.partial):
            return self.describe([value.func, value.args, value.keywords])
        if isinstance(value, set | frozenset):
            return sorted(repr(self.describe(member)) for member in value)
        if isinstance(value, tuple | list | dict):
            return [self.describe(v) for v in (value.items() if isinstance(value, dict) else value)]
        if isinstance(value, type):
            is_new = id(value) not in self.seen and not _is_library(
                sys.modules.get(value.__module__)
            )
            return self.members(value) if is_new else value.__qualname__
        if hasattr(value, "tolist"):
            return value.tolist()
        value = inspect.unwrap(value)  # Of `jax.jit`, `staticmethod` and the like.
        if isinstance(value, types.FunctionType):
            is_followed |= not value.__code__.co_filename.startswith(_LIBRARIES)
            return (
                self._function(value)
                if is_followed and id(value) not in self.seen
                else value.__name__
            )
        if isinstance(value, types.ModuleType | types.BuiltinFunctionType):
            return value.__name__
        is_record = dataclasses.is_dataclass(value) and id(value) not in self.seen
        self.seen.add(id(value))
        fields = [getattr(value, f.name) for f in dataclasses.fields(value)] if is_record else []
        return self.describe([type(value), fields])

    def _function(self, function: types.FunctionType) -> Any:
        self.seen.add(id(function))
        code, scope = function.__code__, function.__globals__
        named = [scope[name] for name in _names(code, "LOAD_GLOBAL") if name in scope]
        for module in [vars(v) for v in named if inspect.ismodule(v) and not _is_library(v)]:
            named += [module[name] for name in _names(code, "LOAD_") if name in module]
        named += inspect.getclosurevars(function).nonlocals.values()
        defaults = function.__defaults__, function.__kwdefaults__
        return self.describe([code, defaults, [*map(_as_first_seen, named)]])


@functools.cache
def _syntax(code: types.CodeType) -> list[Any]:
    """Nothing for a function that has no source, as at Python's prompt."""

    def plain(node: Any) -> Any:
        if not isinstance(node, ast.AST):
            return list(map(plain, node)) if isinstance(node, list) else node
        # A later Python may add fields, which are then empty.
        fields = [(k, plain(v)) for k, v in ast.iter_fields(node) if v not in (None, [])]
        return type(node).__name__, fields

    linecache.checkcache(code.co_filename)
    with contextlib.suppress(SyntaxError):
        return [
            plain([node.args, node.body])
            for node in ast.walk(ast.parse("".join(linecache.getlines(code.co_filename))))
            if isinstance(node, ast.FunctionDef | ast.Lambda)
            and [*getattr(node, "decorator_list", []), node][0].lineno == code.co_firstlineno
        ]
    return []


def _names(code: types.CodeType, operation: str) -> list[str]:
    """Those that such operations read, here or in the functions within."""
    loaded = [i.argval for i in dis.get_instructions(code) if i.opname.startswith(operation)]
    inner = [_names(v, operation) for v in code.co_consts if isinstance(v, types.CodeType)]
    return sorted({name for name in loaded if name in code.co_names}.union(*inner))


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
