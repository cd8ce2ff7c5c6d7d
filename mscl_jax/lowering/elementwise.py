"""Rules for the primitives that take each number by itself."""

import functools
from collections.abc import Callable

import numpy as np

from mscl_jax.lowering.graph import Value
from mscl_jax.lowering.operands import Operand, Step, graph_type, unsupported

_SAME_NAME = "abs add ceil cos div erf exp floor log max min mul neg pow sign sin sqrt sub tanh"
_OPERATIONS = {name: name.title() for name in _SAME_NAME.split()}
_OPERATIONS |= {"add_any": "Add", "logistic": "Sigmoid"}
_LOGICAL = {name: name.title() for name in ["and", "not", "or", "xor"]}


def _operation(name: str, step: Step, *inputs: Value) -> Value:
    return step.graph.op(name, *inputs)


def _logical(name: str, step: Step, *inputs: Value) -> Value:
    if step.dtype != np.bool_:
        raise unsupported(f"a bitwise {name.lower()}")
    return step.graph.op(name, *inputs)


def _select(step: Step, which: Value, *cases: Value) -> Value:
    if which.dtype != np.bool_:
        raise unsupported("select_n among more than two cases")
    otherwise, chosen = cases
    if step.dtype == np.bool_:  # ONNX Runtime selects only numbers.
        return step.graph.op("Or", which & chosen, ~which & otherwise)
    return step.graph.where(which, chosen, otherwise)


def _convert(step: Step, values: Value) -> Value:
    dtype = graph_type(step.dtype)
    return values if values.dtype == dtype else values.astype(dtype)


_FUNCTIONS: dict[str, Callable[..., Value]] = {
    **{name: functools.partial(_operation, op) for name, op in _OPERATIONS.items()},
    **{name: functools.partial(_logical, op) for name, op in _LOGICAL.items()},
    **dict.fromkeys(["copy", "stop_gradient", "sharding_constraint"], lambda _, x: x),
    "lt": lambda _, a, b: a < b,
    "le": lambda _, a, b: a <= b,
    "gt": lambda _, a, b: a > b,
    "ge": lambda _, a, b: a >= b,
    "eq": lambda _, a, b: a.equals(b),
    "ne": lambda _, a, b: ~a.equals(b),
    "clamp": lambda step, low, x, high: step.graph.minimum(step.graph.maximum(x, low), high),
    "convert_element_type": _convert,
    "erfc": lambda step, x: 1 - step.graph.op("Erf", x),
    "expm1": lambda step, x: step.graph.expm1(x),
    "integer_pow": lambda step, x: x ** step.params["y"],
    "is_finite": lambda step, x: step.graph.op("Abs", x) < np.inf,
    "log1p": lambda step, x: step.graph.log1p(x),
    "rem": lambda step, a, b: step.graph.op("Mod", a, b, fmod=1),
    "rsqrt": lambda step, x: step.graph.op("Reciprocal", step.graph.sqrt(x)),
    "select_n": _select,
    "square": lambda _, x: x * x,
}


def _lowered(function: Callable[..., Value], step: Step) -> Operand:
    has_rank = any(operand.known is None and operand.shape for operand in step.operands)

    def given(index: int) -> Value:
        if (array := step.operands[index].known) is None or not has_rank:
            return step.held(index)
        # ONNX Runtime fuses a bias into a product only if it has a single axis.
        leading = next((axis for axis, size in enumerate(array.shape) if size != 1), array.ndim)
        return step.graph.constant(array.reshape(array.shape[leading:]), graph_type(array.dtype))

    shapes = [operand.shape for operand in step.operands if operand.shape]
    shape = tuple(
        size if any(held[axis] != 1 for held in shapes) else 1
        for axis, size in enumerate(step.shape)
    )
    return Operand(function(step, *map(given, range(len(step.operands)))), shape)


RULES = {name: functools.partial(_lowered, function) for name, function in _FUNCTIONS.items()}
