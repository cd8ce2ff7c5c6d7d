"""How many operations a pass needs, and how many a device can do in a second."""

import timeit
from collections.abc import Iterable
from typing import Any

import jax
import jax.numpy as jnp

# The makers' figures for dense half-precision products, in teraflops. The first match holds.
_PEAKS = {
    "H100 PCIe": 756,
    "H100 NVL": 835,
    "H200 NVL": 835,
    "H100": 989,
    "H200": 989,
    "A100": 312,
    "V100-SXM": 125,
    "V100": 112,
    "Tesla T4": 65,
    "TPU v4": 275,
    "TPU v5 lite": 197,
    "TPU v5": 459,
    "TPU v6": 918,
}


def peak_rate(device: jax.Device) -> float | None:
    return next((1e12 * peak for name, peak in _PEAKS.items() if name in device.device_kind), None)


def measured_rate(dtype: str) -> float:
    """In a large square product."""
    size = 2048 if jax.default_backend() == "cpu" else 8192
    matrix = jax.random.normal(jax.random.key(0), (size, size), dtype)
    times = timeit.repeat(
        lambda: jnp.matmul(matrix, matrix).block_until_ready(), number=1, repeat=8
    )
    return 2 * size**3 / min(times)


def transformer_operations(spec: Any, lengths: Iterable[int]) -> int:
    """Of a forward pass with no padding, and one query in the last layer. Backwards takes twice."""
    hidden, multiplications = spec.hidden_size, 0
    for length in map(int, lengths):
        keys_and_values = 2 * hidden**2 * length
        each_query = 2 * hidden * (hidden + length + spec.feed_forward_size)
        queries = (spec.layers - 1) * length + 1
        multiplications += spec.layers * keys_and_values + queries * each_query
    return 2 * multiplications


def convolution_operations(spec: Any, lengths: Iterable[int]) -> int:
    """Of a CNN's forward pass on an accelerator. Its backward pass is sparse, and adds little."""
    return 2 * sum(map(int, lengths)) * sum(spec.widths) * spec.embedding_size * spec.filters
