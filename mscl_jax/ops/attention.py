"""Multi-head attention within each text. Arrays are [shards, rows, width, heads, size]."""

import functools
import logging
from collections.abc import Callable
from typing import Literal

import chex
import jax
import jax.numpy as jnp
import numpy as np

from mscl_jax.ops.activations import last_axis_softmax

_logger = logging.getLogger(__name__)

Kernel = Literal["cudnn", "xla"]


def attend(
    queries: jax.Array,
    keys: jax.Array,
    values: jax.Array,
    is_token: jax.Array,
    dropout: Callable[[jax.Array], jax.Array] = lambda weights: weights,
    reach: jax.Array | None = None,
    bias: jax.Array | None = None,
) -> jax.Array:
    """With a `reach`, a query sees only that many keys on either side of its own position.

    A `bias` is added to the scores: [shards, rows, heads, queries, keys].
    """
    chex.assert_shape(is_token, keys.shape[:3])
    scaled = queries * queries.shape[-1] ** -0.5
    queries, keys, values = (rows.swapaxes(2, 3) for rows in (scaled, keys, values))
    scores = jnp.einsum("srhqd,srhkd->srhqk", queries, keys, preferred_element_type=jnp.float32)
    if bias is not None:
        scores += bias
    # A finite penalty keeps an empty row, which has no key to attend to, free of NaN.
    scores += jnp.where(is_token, 0, -1e30)[:, :, None, None, :]
    if reach is not None:
        distances = jnp.arange(scores.shape[-2])[:, None] - jnp.arange(scores.shape[-1])
        scores += jnp.where(abs(distances) <= reach, 0, -1e30)
    weights = dropout(last_axis_softmax(scores)).astype(values.dtype)
    return jnp.einsum("srhqk,srhkd->srhqd", weights, values).swapaxes(2, 3)


def by_offset(table: np.ndarray, queries: int, keys: int) -> jax.Array:
    """[queries, keys]. The middle entry of `table` is for a token and itself, and the next for the
    key before it. Keys that are farther than the table reaches share its ends.
    """
    offsets = jnp.arange(queries)[:, None] - jnp.arange(keys)
    return jnp.asarray(table)[jnp.clip(offsets + len(table) // 2, 0, len(table) - 1)]


def attend_fused(
    queries: jax.Array, keys: jax.Array, values: jax.Array, is_token: jax.Array, kernel: Kernel
) -> jax.Array:
    """As `attend` at every real token. JAX's fused kernels have no dropout."""
    chex.assert_equal_shape([queries, keys, values])
    lengths = jnp.maximum(is_token.sum(axis=-1).ravel(), 1)
    attended = jax.nn.dot_product_attention(
        *(jax.lax.collapse(rows, 0, 2) for rows in (queries, keys, values)),
        query_seq_lengths=lengths,
        key_value_seq_lengths=lengths,
        implementation=kernel,
    )
    return attended.reshape(queries.shape)


@functools.cache
def kernel_agrees(kernel: Kernel, dtype: str, width: int, head_size: int) -> bool:
    """Whether `kernel` runs on this device, and gives the plain form's values and gradients."""
    is_token = jnp.arange(width) < jnp.array([[[width], [1], [0], [width // 2]]])

    def at_tokens(rows: jax.Array) -> jax.Array:
        return jnp.where(is_token[..., None, None], rows, 0)

    shape = 4, *is_token.shape, 2, head_size
    *inputs, cotangent = at_tokens(jax.random.normal(jax.random.key(0), shape, dtype))

    def results(function: Callable[..., jax.Array]) -> jax.Array:
        attended, backward = jax.vjp(lambda *rows: function(*rows, is_token), *inputs)
        return at_tokens(jnp.stack([attended, *backward(cotangent)], dtype=jnp.float32))

    run = jax.jit(results, static_argnums=0)
    try:
        fused = run(functools.partial(attend_fused, kernel=kernel))
    except (RuntimeError, ValueError) as error:
        _logger.info("Not using %s attention: %s", kernel, error)
        return False
    plain = run(attend)
    return bool(abs(fused - plain).max() <= 8 * float(jnp.finfo(dtype).eps) * abs(plain).max())
