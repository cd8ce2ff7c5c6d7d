"""Builds an ONNX graph from code that reads like NumPy's."""

import functools
import hashlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

LARGE_WEIGHTS = "model.onnx_data"
_OPSET, _IR_VERSION = 18, 8
_MOST_BYTES_IN_ONE_FILE = 1_900_000_000  # ONNX allows 2 GiB.
_PAGE_BYTES = 65536  # An array that starts on a page can be mapped, and need not be read.


def _operator(name: str, dtype: Any = None, is_swapped: bool = False) -> Callable[..., "Value"]:
    def apply(self: "Value", other: Any) -> "Value":
        pair = [self, self.graph.value(other, self.dtype)]
        return self.graph.op(name, *pair[:: -1 if is_swapped else 1], dtype=dtype)

    return apply


class Value:
    """An array within a graph. Its shape is known only when the graph runs."""

    __array_ufunc__ = None  # So that a NumPy array on the left leaves the operation to us.

    def __init__(self, graph: "Graph", name: str, dtype: Any) -> None:
        self.graph, self.name, self.dtype = graph, name, np.dtype(dtype)

    __add__ = __radd__ = _operator("Add")
    __mul__ = __rmul__ = _operator("Mul")
    __sub__, __rsub__ = _operator("Sub"), _operator("Sub", is_swapped=True)
    __truediv__ = __floordiv__ = _operator("Div")  # Integers are rounded towards zero.
    __mod__, __matmul__, __pow__ = _operator("Mod"), _operator("MatMul"), _operator("Pow")
    __lt__, __le__ = _operator("Less", bool), _operator("LessOrEqual", bool)
    __gt__, __ge__ = _operator("Greater", bool), _operator("GreaterOrEqual", bool)
    __and__, equals = _operator("And"), _operator("Equal", bool)

    def __neg__(self) -> "Value":
        return self.graph.op("Neg", self)

    def __invert__(self) -> "Value":
        return self.graph.op("Not", self)

    def __array_namespace__(self) -> "Graph":
        return self.graph

    def __getitem__(self, index: Any) -> "Value":
        """By slices without a step, and None for a new axis."""
        result = self
        for axis, part in enumerate(index if isinstance(index, tuple) else [index]):
            if part is None:
                result = self.graph.op("Unsqueeze", result, [axis])
            elif part.start is not None or part.stop is not None:
                ends = part.start or 0, 2**62 if part.stop is None else part.stop
                result = self.graph.op("Slice", result, *map(self.graph.shape, ends), [axis])
        return result

    def size(self, axis: int) -> "Value":
        return self.graph.op("Shape", self, dtype=np.int64).take(axis)

    def reshape(self, *sizes: Any) -> "Value":
        """A size of 0 keeps that axis as it is."""
        return self.graph.op("Reshape", self, self.graph.shape(*sizes))

    def broadcast_to(self, *sizes: Any) -> "Value":
        return self.graph.op("Expand", self, self.graph.shape(*sizes))

    def transpose(self, *axes: int) -> "Value":
        return self.graph.op("Transpose", self, perm=axes)

    def astype(self, dtype: Any) -> "Value":
        return self.graph.op("Cast", self, dtype=dtype, to=_onnx_type(dtype))

    def take(self, indices: Any, axis: int = 0) -> "Value":
        return self.graph.op("Gather", self, indices, axis=axis)

    def take_along(self, indices: "Value", axis: int) -> "Value":
        return self.graph.op("GatherElements", self, indices, axis=axis)

    def padded(self, *widths: tuple[int, int]) -> "Value":
        """With zeros before and after each axis."""
        return self.graph.op("Pad", self, np.array(widths).T.ravel())

    def cumsum(self, axis: int) -> "Value":
        return self.graph.op("CumSum", self, axis)

    def sum(self, axis: int, keepdims: bool = False) -> "Value":
        return self.graph.op("ReduceSum", self, [axis], keepdims=int(keepdims))

    def max(self, axis: int, keepdims: bool = False) -> "Value":
        return self.graph.op("ReduceMax", self, [axis], keepdims=int(keepdims))

    def min(self, axis: int, keepdims: bool = False) -> "Value":
        return self.graph.op("ReduceMin", self, [axis], keepdims=int(keepdims))


def _onnx_type(dtype: Any) -> int:
    from onnx import helper

    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


class Graph:
    def __init__(self) -> None:
        import onnx

        opsets = [onnx.helper.make_opsetid("", _OPSET)]
        self._model = onnx.ModelProto(ir_version=_IR_VERSION, opset_import=opsets)
        self._model.producer_name, self._model.graph.name = "mscl_jax", "classifier"
        self._onnx, self._count = onnx, 0
        self._constants: dict[object, tuple[Value, np.ndarray]] = {}

    def save(self, path: Path, is_split: bool = False) -> None:
        """If split, as a large one must be, its weights go beside it and are never copied."""
        onnx, constants = self._onnx, self._constants.values()
        is_split |= sum(array.nbytes for _, array in constants) > _MOST_BYTES_IN_ONE_FILE
        (model := onnx.ModelProto()).CopyFrom(self._model)
        for value, array in constants:
            if not is_split or array.nbytes < _PAGE_BYTES:
                model.graph.initializer.append(onnx.numpy_helper.from_array(array, value.name))
                continue
            with path.with_name(LARGE_WEIGHTS).open("ab") as file:
                file.write(bytes(-file.tell() % _PAGE_BYTES))
                place = {"location": LARGE_WEIGHTS, "offset": file.tell(), "length": array.nbytes}
                file.write(array.data)
            model.graph.initializer.add(
                name=value.name,
                dims=array.shape,
                data_type=_onnx_type(array.dtype),
                data_location=onnx.TensorProto.EXTERNAL,
                external_data=[{"key": key, "value": str(part)} for key, part in place.items()],
            )
        path.write_bytes(model.SerializeToString())

    def _named(self, kind: str, dtype: Any) -> Value:
        self._count += 1
        return Value(self, f"{kind}_{self._count}", dtype)

    def input(self, name: str, *axes: str) -> Value:
        info = self._onnx.helper.make_tensor_value_info(name, _onnx_type(np.int64), axes)
        self._model.graph.input.append(info)
        return Value(self, name, np.int64)

    def output(self, name: str, value: Value, *axes: str | int) -> None:
        self._node("Identity", [value], [Value(self, name, value.dtype)])
        info = self._onnx.helper.make_tensor_value_info(name, _onnx_type(value.dtype), axes)
        self._model.graph.output.append(info)

    def constant(self, values: Any, dtype: Any = None) -> Value:
        """Stored once, however many layers or members of an ensemble have it."""
        array = np.asarray(values, dtype, order="C")
        key = array.dtype, array.shape, hashlib.sha256(array.ravel().view(np.uint8).data).digest()
        if key not in self._constants:
            self._constants[key] = self._named("constant", array.dtype), array
        return self._constants[key][0]

    def value(self, values: Any, dtype: Any = None) -> Value:
        return values if isinstance(values, Value) else self.constant(values, dtype)

    def op(self, name: str, *inputs: Any, dtype: Any = None, **attributes: Any) -> Value:
        """Its result has the first input's type, unless `dtype` is given."""
        values = list(map(self.value, inputs))
        result = self._named(name, dtype or values[0].dtype)
        self._node(name, values, [result], **attributes)
        return result

    def _node(
        self, name: str, inputs: list[Value], outputs: list[Value | None], **attributes: Any
    ) -> None:
        given, made = ([value.name if value else "" for value in end] for end in (inputs, outputs))
        self._model.graph.node.append(self._onnx.helper.make_node(name, given, made, **attributes))

    exp, log = functools.partialmethod(op, "Exp"), functools.partialmethod(op, "Log")
    sqrt = functools.partialmethod(op, "Sqrt")

    def minimum(self, value: Value, other: Any) -> Value:
        return self.op("Min", value, self.value(other, value.dtype))

    def maximum(self, value: Value, other: Any) -> Value:
        return self.op("Max", value, self.value(other, value.dtype))

    def where(self, condition: Value, value: Value, other: Any) -> Value:
        other = self.value(other, value.dtype)
        return self.op("Where", condition, value, other, dtype=value.dtype)

    def expm1(self, value: Value) -> Value:
        series = value * (1 + value / 2 * (1 + value / 3))
        return self.where(self.op("Abs", value) < 0.02, series, self.exp(value) - 1)

    def log1p(self, value: Value) -> Value:
        series = value * (1 - value * (1 / 2 - value / 3))
        return self.where(self.op("Abs", value) < 0.02, series, self.log(1 + value))

    def logaddexp(self, first: Any, second: Value) -> Value:
        return self.maximum(second, first) + self.log1p(self.exp(-self.op("Abs", second - first)))

    def arange(self, stop: Any) -> Value:
        return self.op("Range", 0, stop, 1)

    def shape(self, *sizes: Any) -> Value:
        if not any(isinstance(size, Value) for size in sizes):
            return self.constant(sizes, np.int64)
        return self.concatenate([self.value(size)[None] for size in sizes])

    def concatenate(self, values: Sequence[Value], axis: int = 0) -> Value:
        return self.op("Concat", *values, axis=axis)

    def unique_counts(self, values: Value) -> tuple[Value, Value]:
        distinct, counts = self._named("distinct", values.dtype), self._named("counts", np.int64)
        self._node("Unique", [values], [distinct, None, None, counts])
        return distinct, counts

    def largest_places(self, values: Value, count: int) -> Value:
        """In each row, from the largest down. Of equal ones the first comes first."""
        largest, places = self._named("largest", values.dtype), self._named("places", np.int64)
        self._node("TopK", [values, self.shape(count)], [largest, places])
        return places

    def segment_sum(self, values: Value, segments: Value, count: Value, size: int) -> Value:
        """[items, size] -> [count, size]."""
        zeros = self.constant(0, values.dtype).broadcast_to(count, size)
        places = segments[:, None].broadcast_to(1, size)
        return self.op("ScatterElements", zeros, places, values, reduction="add")

    def by_weights(self, inputs: Value, kernel: np.ndarray) -> Value:
        """A large product."""
        return inputs @ kernel

    def look_up(self, table: np.ndarray, ids: Value) -> Value:
        """In a large table."""
        return self.constant(table).take(ids)
