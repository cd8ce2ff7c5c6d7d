"""What a rule for one of JAX's primitives is given, and what it returns."""

import dataclasses
import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from mscl_jax.core.errors import UserError
from mscl_jax.lowering.graph import Graph, Value

Size = Any  # A number, or one of JAX's expressions in the batch's and the texts' sizes.
Shape = tuple[Size, ...]


def unsupported(what: str) -> UserError:
    return UserError(
        f"This model uses {what}, which the ONNX export cannot write. Use another operation in "
        "its place, or ship the model/ folder itself."
    )


def graph_type(dtype: Any) -> Any:
    """ONNX Runtime has the most operations for 64-bit integers, and JAX's are narrower."""
    if np.issubdtype(dtype, np.signedinteger):
        return np.int64
    if dtype not in (np.float32, np.bool_):
        raise unsupported(f"numbers of the type {dtype}")
    return dtype


@dataclasses.dataclass(frozen=True, eq=False)
class Operand:
    data: np.ndarray | Value  # An array, if it is known before the graph runs.
    # Broadcasting is put off, since most operations do it for free. So this may have a 1 where
    # the jaxpr has more.
    shape: Shape
    is_roundable: bool = False  # A weight that an 8-bit export may round.

    @property
    def known(self) -> np.ndarray | None:
        return self.data if isinstance(self.data, np.ndarray) else None


class Sizes:
    """Computes each size once, from those that have names."""

    def __init__(self, graph: Graph, named: dict[str, Value]) -> None:
        self._found: dict[str, Value] = dict(named)
        functions = {
            "floordiv": lambda a, b: (a - graph.value(a) % b) // b,  # ONNX would round to zero.
            "mod": lambda a, b: graph.value(a) % b,
            "max": lambda a, b: graph.maximum(graph.value(a), b),
            "min": lambda a, b: graph.minimum(graph.value(a), b),
        }
        self._scope: dict[str, Any] = {"__builtins__": {}, **functions, **named}

    def __call__(self, size: Size) -> int | Value:
        if isinstance(size, int | np.integer):
            return int(size)
        if (formula := str(size)) not in self._found:
            # JAX prints a size as arithmetic on the names that it was given.
            self._found[formula] = eval(formula.replace("^", "**"), self._scope)
        return self._found[formula]


@dataclasses.dataclass(frozen=True)
class Step:
    """One equation of a jaxpr."""

    graph: Graph
    size: Sizes
    operands: list[Operand]
    shapes: list[Shape]  # Of its inputs.
    params: dict[str, Any]
    shape: Shape  # Of its first output.
    dtype: Any

    def held(self, index: int) -> Value:
        """An input, not yet broadcast."""
        data = self.operands[index].data
        return self.graph.value(data, graph_type(data.dtype))

    def whole(self, index: int = 0) -> Value:
        if self.operands[index].shape == self.shapes[index]:
            return self.held(index)
        return self.held(index).broadcast_to(*map(self.size, self.shapes[index]))

    def weight(self, index: int) -> np.ndarray | None:
        """An input that is known, and needs no broadcasting."""
        operand = self.operands[index]
        return operand.known if operand.shape == self.shapes[index] else None

    @functools.cached_property
    def inputs(self) -> list[Value]:
        return list(map(self.whole, range(len(self.operands))))

    def regrouped(self, array: Any, shape: Shape, groups: Sequence[Sequence[int]]) -> Any:
        """With one axis for each group of its axes."""
        array = transposed(array, [axis for group in groups for axis in group])
        if all(len(group) == 1 for group in groups):
            return array
        sizes = [math.prod(shape[axis] for axis in group) for group in groups]
        return array.reshape(*map(self.size, sizes))

    def places(self, shape: Shape, axis: int) -> Value:
        """0, 1, 2 and so on along one axis of that shape. The other axes have size 1."""
        spread = [-1 if other == axis else 1 for other in range(len(shape))]
        return self.graph.arange(self.size(shape[axis])).reshape(*spread)


def transposed(array: Any, order: Sequence[int]) -> Any:
    return array if list(order) == sorted(order) else array.transpose(*map(int, order))
