"""How much of the machine's matrix-product rate a transformer's train step puts to use."""

import timeit
from collections.abc import Callable, Iterable

import jax
import jax.numpy as jnp
import torch

from benchmarks.torch_contenders import DEVICE, wait
from mscl_jax.encoders.pretrained import TransformerSpec


def measured_rate(precision: str) -> float:
    """Operations a second in a large square product: the best of JAX's and PyTorch's."""
    size = 2048 if DEVICE == "cpu" else 8192
    ours = jax.random.normal(jax.random.key(0), (size, size), precision)
    theirs = torch.randn(size, size, dtype=getattr(torch, precision), device=DEVICE)

    def fastest(product: Callable[[], object]) -> float:
        return min(timeit.repeat(product, number=1, repeat=20))

    seconds = min(
        fastest(lambda: jnp.matmul(ours, ours).block_until_ready()),
        fastest(lambda: (theirs @ theirs, wait())),
    )
    return 2 * size**3 / seconds


def needed_operations(spec: TransformerSpec, lengths: Iterable[int]) -> int:
    """The products that a step cannot avoid: none on padding, and one query in the last layer."""
    hidden, multiplications = spec.hidden_size, 0
    for length in lengths:
        keys_and_values = 2 * hidden**2 * length
        each_query = 2 * hidden * (hidden + length + spec.feed_forward_size)
        queries = (spec.layers - 1) * length + 1
        multiplications += spec.layers * keys_and_values + queries * each_query
    # An addition for each, and two products backwards for each one forwards.
    return 6 * multiplications
