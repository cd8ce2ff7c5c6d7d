"""Graphs whose large products and tables are in 8-bit integers."""

import numpy as np

from mscl_jax.lowering.graph import Graph, Value

# Of a product's weights. With 127, sums would saturate on processors that lack VNNI.
_WEIGHT_LEVELS = 63
_FLOAT_CHANNELS = 16


class GaugedGraph(Graph):
    """It computes in float, and can tell what a `RoundedGraph` of the same function needs."""

    def __init__(self) -> None:
        super().__init__()
        self._peaks: list[Value] = []

    def by_weights(self, inputs: Value, kernel: np.ndarray) -> Value:
        self._peaks.append(self.op("Abs", inputs).reshape(-1, len(kernel)).max(0))
        return super().by_weights(inputs, kernel)

    def peaks(self) -> Value:
        """The greatest size of each channel, in the input of each large product so far."""
        return self.concatenate([*self._peaks, self.constant([0], np.float32)])  # Perhaps of none.


class RoundedGraph(Graph):
    def __init__(self, peaks: np.ndarray) -> None:
        super().__init__()
        self._peaks = peaks

    def by_weights(self, inputs: Value, kernel: np.ndarray) -> Value:
        peaks, self._peaks = np.split(self._peaks, [len(kernel)])
        # A few channels of a pretrained encoder run to hundreds of times the others. They would
        # take all of the 256 levels, so they stay in float (Dettmers et al. 2022).
        order = np.argsort(-peaks, kind="stable")
        outliers = np.sort(order[: min(_FLOAT_CHANNELS, len(kernel) // 2)])
        is_rounded = np.isin(np.arange(len(kernel)), outliers, invert=True).astype(np.float32)
        rest, others = inputs * is_rounded, kernel * is_rounded[:, None]
        # Each token is rounded within its own range, so that no text affects another.
        least = rest.min(-1, keepdims=True)
        spread = self.maximum(rest.max(-1, keepdims=True) - least, 1e-30)
        weights, scales = _rounded(others, _WEIGHT_LEVELS, axis=0)
        rounded = self._in_integers((rest - least) / spread, weights, scales[0]) * spread
        exact = self.concatenate([inputs.take(outliers, axis=-1), least], axis=-1)
        return rounded + exact @ np.vstack([kernel[outliers], weights.sum(0, np.float32) * scales])

    def _in_integers(self, inputs: Value, weights: np.ndarray, scales: np.ndarray) -> Value:
        """In the form that ONNX Runtime fuses into one operation."""
        levels, scale, zero = (self._named("rounded", t) for t in [np.uint8, np.float32, np.uint8])
        self._node("DynamicQuantizeLinear", [inputs], [levels, scale, zero])
        zeros = np.zeros(len(scales), np.int8)
        product = self.op("MatMulInteger", levels, weights, zero, zeros, dtype=np.int32)
        return product.astype(np.float32) * (scale * scales)

    def look_up(self, table: np.ndarray, ids: Value) -> Value:
        levels, scales = map(self.constant, _rounded(table, 127, axis=1))
        return levels.take(ids).astype(np.float32) * scales.take(ids)


def _rounded(values: np.ndarray, levels: int, axis: int) -> tuple[np.ndarray, np.ndarray]:
    scales = np.maximum(abs(values).max(axis=axis, keepdims=True), 1e-30) / levels
    return np.rint(values / scales).astype(np.int8), scales.astype(np.float32)
