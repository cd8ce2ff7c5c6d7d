"""The machine's matrix-product rate."""

import timeit

import torch

from mscl_jax.diagnostics.selfchecks.operations import measured_rate
from mscl_jax.diagnostics.selfchecks.peers import DEVICE, wait


def best_rate(precision: str) -> float:
    """Operations a second in a large square product: the best of JAX's and PyTorch's."""
    size = 2048 if DEVICE == "cpu" else 8192
    matrix = torch.randn(size, size, dtype=getattr(torch, precision), device=DEVICE)
    seconds = min(timeit.repeat(lambda: (matrix @ matrix, wait()), number=1, repeat=8))
    return max(2 * size**3 / seconds, measured_rate(precision))
