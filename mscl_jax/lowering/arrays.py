"""Rules for the primitives that reshape, cut and reduce arrays."""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from mscl_jax.lowering.graph import Value
from mscl_jax.lowering.operands import (
    Operand,
    Size,
    Step,
    graph_type,
    transposed,
    unsupported,
)

_REDUCTIONS = {"sum": "Sum", "max": "Max", "min": "Min", "prod": "Prod", "or": "Max", "and": "Min"}


def _broadcast(step: Step) -> Operand:
    operand, kept = step.operands[0], step.params["broadcast_dimensions"]
    sizes = dict(zip(kept, operand.shape, strict=True))
    shape = tuple(sizes.get(axis, 1) for axis in range(len(step.shape)))
    if operand.known is not None:
        return Operand(operand.known.reshape(shape), shape)
    added = [axis for axis in range(len(shape)) if axis not in kept]
    return Operand(
        step.graph.op("Unsqueeze", operand.data, added) if added else operand.data, shape
    )


def _iota(step: Step) -> Operand:
    axis = step.params["dimension"]
    shape = tuple(size if other == axis else 1 for other, size in enumerate(step.shape))
    return Operand(step.places(shape, axis).astype(graph_type(step.dtype)), shape)


def _reshape(step: Step) -> Value:
    order = step.params.get("dimensions") or ()
    return transposed(step.whole(), order).reshape(*map(step.size, step.shape))


def _cut(step: Step, starts: Sequence[Any], ends: Sequence[Any], strides: Any = None) -> Value:
    axes, shape = range(len(starts)), step.graph.shape
    strides = shape(*strides or [1] * len(axes))
    return step.graph.op("Slice", step.whole(), shape(*starts), shape(*ends), axes, strides)


def _slice(step: Step) -> Value:
    starts, ends = (list(map(step.size, step.params[f"{n}_indices"])) for n in ["start", "limit"])
    return _cut(step, starts, ends, step.params["strides"])


def window(step: Step, asked: Sequence[Value]) -> Value:
    """Of `slice_sizes`, as near to those starts as it can lie."""
    graph, lengths = step.graph, step.params["slice_sizes"]
    starts = [
        graph.minimum(graph.maximum(start, 0), step.size(size - length))
        for start, size, length in zip(asked, step.shapes[0], lengths, strict=True)
    ]
    return _cut(step, starts, [at + step.size(n) for at, n in zip(starts, lengths, strict=True)])


def _split(step: Step) -> list[Value]:
    before = [slice(None)] * step.params["axis"]
    bounds = map(step.size, [0, *itertools.accumulate(step.params["sizes"])])
    return [step.inputs[0][*before, start:end] for start, end in itertools.pairwise(bounds)]


def _unstack(step: Step) -> list[Value]:
    axis = step.params["axis"]
    return [step.inputs[0].take(at, axis) for at in range(step.shapes[0][axis])]


def _stack(step: Step) -> Value:
    parts = [step.graph.op("Unsqueeze", part, [step.params["axis"]]) for part in step.inputs]
    return step.graph.concatenate(parts, step.params["axis"])


def _pad(step: Step) -> Value:
    before, after, between = zip(*step.params["padding_config"], strict=True)
    if any(between):
        raise unsupported("pad between elements")
    widths = step.graph.shape(*map(step.size, before + after))
    return step.graph.op("Pad", step.whole(), widths, step.whole(1))


def _reverse(step: Step) -> Value:
    count = len(axes := step.params["dimensions"])
    return step.graph.op(
        "Slice", step.whole(), [-1] * count, [-(2**62)] * count, axes, [-1] * count
    )


def _as_numbers(values: Value) -> Value:
    return values.astype(np.int32) if values.dtype == np.bool_ else values


def _reduce(name: str, step: Step) -> Value:
    if not (axes := step.params["axes"]):  # ONNX would take that for all of them.
        return step.whole()
    reduced = step.graph.op(f"Reduce{name}", _as_numbers(step.whole()), axes, keepdims=0)
    return reduced.astype(np.bool_) if step.dtype == np.bool_ else reduced


def _place_of(name: str, step: Step) -> Value:
    (axis,), values = step.params["axes"], _as_numbers(step.whole())
    return step.graph.op(name, values, dtype=np.int64, axis=axis, keepdims=0)


def _size_as_value(step: Step) -> Value:
    size: Size = step.size(step.params["dim"])
    return step.graph.value(size, np.int64)


RULES: dict[str, Callable[[Step], Any]] = {
    **{f"reduce_{name}": functools.partial(_reduce, op) for name, op in _REDUCTIONS.items()},
    "argmax": functools.partial(_place_of, "ArgMax"),
    "argmin": functools.partial(_place_of, "ArgMin"),
    "broadcast_in_dim": _broadcast,
    "concatenate": lambda step: step.graph.concatenate(step.inputs, step.params["dimension"]),
    "cumsum": lambda step: step.graph.op(
        "CumSum", step.whole(), step.params["axis"], reverse=int(step.params["reverse"])
    ),
    "dim_as_value": _size_as_value,
    "dynamic_slice": lambda step: window(step, step.inputs[1:]),
    "iota": _iota,
    "pad": _pad,
    "reshape": _reshape,
    "rev": _reverse,
    "slice": _slice,
    "split": _split,
    "squeeze": lambda step: step.graph.op("Squeeze", step.whole(), step.params["dimensions"]),
    "stack": _stack,
    "tile": lambda step: step.graph.op(
        "Tile", step.whole(), step.graph.shape(*map(step.size, step.params["reps"]))
    ),
    "transpose": lambda step: transposed(step.whole(), step.params["permutation"]),
    "unstack": _unstack,
}
