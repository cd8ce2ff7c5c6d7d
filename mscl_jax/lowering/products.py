"""Rules for the primitives that read weights: products, convolutions and look-ups."""

import functools
import operator
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from mscl_jax.lowering.arrays import window
from mscl_jax.lowering.graph import Value
from mscl_jax.lowering.operands import Step, transposed, unsupported


def _others(shape: tuple[Any, ...], *taken: Any) -> list[int]:
    return [axis for axis in range(len(shape)) if not any(axis in axes for axes in taken)]


def _product(step: Step) -> Value:
    (summed, right_summed), (shared, right_shared) = step.params["dimension_numbers"]
    shape, right_shape = step.shapes
    free = _others(shape, summed, shared)
    right_free = _others(right_shape, right_summed, right_shared)
    # Without shared axes, ONNX multiplies all the left's leading axes by the one matrix.
    rows = [free] if shared else [[axis] for axis in free]
    left = step.regrouped(step.whole(0), shape, [*([axis] for axis in shared), *rows, summed])
    weight = step.weight(1)
    groups = [*([axis] for axis in right_shared), right_summed, right_free]
    right = step.regrouped(step.whole(1) if weight is None else weight, right_shape, groups)
    is_rounded = weight is not None and step.operands[1].is_roundable and not shared
    product = step.graph.by_weights(left, right) if is_rounded else left @ right
    if len(right_free) == 1 and all(len(group) == 1 for group in rows):
        return product
    return product.reshape(*map(step.size, step.shape))


def _convolution(step: Step) -> Value:
    params, (inputs, kernel, outputs) = step.params, step.params["dimension_numbers"]
    if set(params["lhs_dilation"]) != {1} or params["batch_group_count"] != 1:
        raise unsupported("a transposed conv_general_dilated")
    before, after = zip(*params["padding"], strict=True)
    if not all(isinstance(width, int | np.integer) for width in before + after):
        raise unsupported("conv_general_dilated with a padding that depends on the text's length")
    weight = step.weight(1)
    scores = step.graph.op(
        "Conv",
        transposed(step.whole(0), inputs),
        transposed(step.whole(1) if weight is None else weight, kernel),
        strides=params["window_strides"],
        pads=before + after,
        dilations=params["rhs_dilation"],
        group=params["feature_group_count"],
    )
    return transposed(scores, np.argsort(outputs).tolist())


def _gather(step: Step) -> Value:
    """The axes that are indexed become one, so that ONNX's plain `Gather` serves."""
    numbers, lengths = step.params["dimension_numbers"], step.params["slice_sizes"]
    shape = step.shapes[0]
    if len(step.shapes[1]) == 1:  # This is how JAX slices an axis of unknown size.
        starts = {axis: step.whole(1).take(at) for at, axis in enumerate(numbers.start_index_map)}
        asked = [starts.get(axis) or step.graph.value(0) for axis in range(len(shape))]
        return window(step, asked).reshape(*map(step.size, step.shape))
    indexed = sorted([*numbers.operand_batching_dims, *numbers.start_index_map])
    kept = _others(shape, indexed)
    if any(lengths[axis] != 1 for axis in indexed) or any(lengths[a] != shape[a] for a in kept):
        raise unsupported("a gather of windows")
    places, is_inside = _places(step, indexed)
    first = sum(axis < indexed[0] for axis in kept)
    groups = [*([axis] for axis in kept[:first]), indexed, *([axis] for axis in kept[first:])]
    weight = step.weight(0)
    table = step.regrouped(step.whole(0) if weight is None else weight, shape, groups)
    if weight is not None and step.operands[0].is_roundable and table.ndim == 2 and not first:
        found = step.graph.look_up(table, places)
    else:
        found = (step.held(0) if table is weight else step.graph.value(table)).take(places, first)

    # An indexed axis that is not collapsed stays in the output, with size 1.
    sliced = _others(shape, numbers.operand_batching_dims, numbers.collapsed_slice_dims)
    by_axis = dict(zip(sliced, numbers.offset_dims, strict=True))
    order = [by_axis[axis] for axis in kept]
    order[first:first] = by_index = _others(step.shape, numbers.offset_dims)
    found = transposed(found, np.argsort(order).tolist())
    if len(order) < len(step.shape):
        found = found.reshape(*map(step.size, step.shape))
    if step.params["mode"] != jax.lax.GatherScatterMode.FILL_OR_DROP:
        return found
    spread = [step.size(n) if axis in by_index else 1 for axis, n in enumerate(step.shape)]
    return step.graph.where(is_inside.reshape(*spread), found, step.params["fill_value"])


def _places(step: Step, indexed: list[int]) -> tuple[Value, Value]:
    """Along those axes as one, each clipped to its size; and whether none needed that."""
    graph, numbers, indices = step.graph, step.params["dimension_numbers"], step.whole(1)
    batched = zip(numbers.operand_batching_dims, numbers.start_indices_batching_dims, strict=True)
    along = {axis: step.places(step.shapes[1][:-1], other) for axis, other in batched}
    inside = []
    for column, axis in enumerate(numbers.start_index_map):
        is_alone = len(numbers.start_index_map) == 1
        asked = graph.op("Squeeze", indices, [-1]) if is_alone else indices.take(column, axis=-1)
        along[axis] = graph.op("Clip", asked, 0, step.size(step.shapes[0][axis] - 1))
        inside.append(along[axis].equals(asked))
    places = along[indexed[0]]
    for axis in indexed[1:]:
        places = places * step.size(step.shapes[0][axis]) + along[axis]
    return places, functools.reduce(operator.and_, inside)


RULES: dict[str, Callable[[Step], Any]] = {
    "conv_general_dilated": _convolution,
    "dot_general": _product,
    "gather": _gather,
}
