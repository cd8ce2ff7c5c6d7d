"""What a part of the self-check is given, and what it reports."""

import dataclasses
import enum
from pathlib import Path

import jax
import optax

from mscl_jax.core.hardware import Chip
from mscl_jax.core.types import PyTree


class Status(enum.StrEnum):
    PASSED = enum.auto()
    FAILED = enum.auto()
    MEASURED = enum.auto()
    SKIPPED = enum.auto()


@dataclasses.dataclass(frozen=True)
class Finding:
    name: str
    status: Status
    figures: dict[str, float] = dataclasses.field(default_factory=dict)
    note: str = ""

    @classmethod
    def of_errors(cls, name: str, errors: dict[str, float], limit: float) -> "Finding":
        is_right = all(error <= limit for error in errors.values())  # NaN is not.
        return cls(name, Status.PASSED if is_right else Status.FAILED, errors | {"limit": limit})


@dataclasses.dataclass(frozen=True)
class Context:
    scratch: Path
    size: str  # "small", "full" or "auto".

    @property
    def chip(self) -> Chip:
        return Chip.of(jax.devices()[0])

    @property
    def is_full(self) -> bool:
        return self.chip.is_accelerator if self.size == "auto" else self.size == "full"


@jax.jit
def relative_error(found: PyTree, expected: PyTree) -> jax.Array:
    found, expected = optax.tree.cast((found, expected), "float32")
    return optax.tree.norm(optax.tree.sub(found, expected)) / optax.tree.norm(expected)
