"""Nonlinear functions. Those that are jitted keep their names in a jaxpr, for the ONNX export."""

from collections.abc import Callable

import jax


@jax.jit
def exact_gelu(values: jax.Array) -> jax.Array:
    """`jax.nn.gelu` goes through erfc, which costs several times what erf does."""
    return 0.5 * values * (1 + jax.lax.erf(values * 0.5**0.5))


@jax.jit
def last_axis_softmax(scores: jax.Array) -> jax.Array:
    return jax.nn.softmax(scores)


# By their names in a checkpoint's config.
ACTIVATIONS: dict[str, Callable[[jax.Array], jax.Array]] = {
    "gelu": exact_gelu,
    "gelu_new": jax.nn.gelu,
    "gelu_pytorch_tanh": jax.nn.gelu,
    "relu": jax.nn.relu,
    "silu": jax.nn.silu,
    "sigmoid": jax.nn.sigmoid,
    "tanh": jax.nn.tanh,
    "linear": lambda values: values,
}
