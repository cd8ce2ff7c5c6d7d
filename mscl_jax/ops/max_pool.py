"""Embedding, convolution and max over time as one operation, with a sparse backward pass.

Max-pooling passes gradient through one window for each filter, so only those are differentiated.
Parameters have a leading axis of copies, and each text names the copy that reads it.
"""

import functools

import chex
import jax
import jax.numpy as jnp

from mscl_jax.ops.window_search import (
    Chunks,
    Texts,
    Windows,
    best_windows,
    convolve_scores,
    look_up_scores,
)

_LOOK_UP_CHUNK = 16
_CONVOLUTION_CHUNK = 64  # Longer, since chunks embed their overlap twice.
_ROUTED_CHUNK = 128  # Longer again, since each chunk fetches its own copy's kernel.
_MAX_TABLE_SYMBOLS = 256


def _embed(embedding: jax.Array, copies: jax.Array, ids: jax.Array) -> jax.Array:
    """The blank id is one past the vocabulary, and embeds as zeros."""
    return embedding.at[copies, ids].get(mode="fill", fill_value=0)


def _response_table(embedding: jax.Array, kernel: jax.Array) -> jax.Array:
    """Each symbol's response to each tap of each filter: [copies, width, symbols + 1, filters]."""
    with_blank = jnp.pad(embedding, [(0, 0), (0, 1), (0, 0)])
    return jnp.repeat(with_blank[:, None], kernel.shape[1], axis=1) @ kernel


def _by_convolution(
    longest: int, dtype: str, embedding: jax.Array, kernel: jax.Array, texts: Texts
) -> Windows:
    size = min(_CONVOLUTION_CHUNK if len(kernel) == 1 else _ROUTED_CHUNK, longest)
    chunks, width = Chunks.of(texts, size, longest), kernel.shape[1]
    ids = texts.read(chunks.rows, chunks.offsets, size + width - 1)
    copies = texts.copies[chunks.rows]
    vectors = _embed(embedding, copies[:, None], ids)
    scores = convolve_scores(kernel.astype(dtype), vectors.astype(dtype), copies)
    return best_windows(scores + chunks.penalties(texts, width)[..., None], texts, chunks)


def _by_look_up(longest: int, embedding: jax.Array, kernel: jax.Array, texts: Texts) -> Windows:
    chunks, width = Chunks.of(texts, _LOOK_UP_CHUNK, longest), kernel.shape[1]
    ids = texts.read(chunks.rows, chunks.offsets, chunks.size + width - 1)
    table, penalties = _response_table(embedding, kernel), chunks.penalties(texts, width)
    scores = look_up_scores(table, ids, texts.copies[chunks.rows], penalties)
    return best_windows(scores, texts, chunks)


# Slow to trace, and the same for every method: jitted, it is traced once for each shape.
@functools.partial(jax.jit, static_argnums=(0, 1), inline=True)
def _search(
    longest: int, dtype: str, embedding: jax.Array, kernel: jax.Array, texts: Texts
) -> Windows:
    copies, _, embedding_size, _ = kernel.shape
    chex.assert_shape(embedding, (copies, texts.blank, embedding_size))
    convolve = functools.partial(_by_convolution, longest, dtype)
    if texts.blank > _MAX_TABLE_SYMBOLS:
        return convolve(embedding, kernel, texts)
    # Accelerators are slow at look-ups and quick at convolutions.
    look_up = functools.partial(_by_look_up, longest)
    return jax.lax.platform_dependent(embedding, kernel, texts, cpu=look_up, default=convolve)


def _responses(
    texts: Texts, offsets: jax.Array, embedding: jax.Array, kernel: jax.Array
) -> jax.Array:
    """Each filter's response to the one window at `offsets` [rows, filters]."""
    ids = texts.read(jnp.arange(len(offsets))[:, None], offsets, kernel.shape[1])
    if texts.blank > _MAX_TABLE_SYMBOLS:
        taps = kernel.transpose(0, 3, 1, 2)[texts.copies]
        return (_embed(embedding, texts.copies[:, None, None], ids) * taps).sum(axis=(2, 3))
    inputs = _response_table(embedding, kernel), texts.copies, ids
    return jax.lax.platform_dependent(*inputs, tpu=sum_by_masks, default=sum_by_look_up)


def sum_by_look_up(table: jax.Array, copies: jax.Array, ids: jax.Array) -> jax.Array:
    """Each window's response, from `_response_table` and `ids` [rows, filters, width]."""
    _, filters, width = ids.shape
    taps = table[copies[:, None, None], jnp.arange(width), ids, jnp.arange(filters)[:, None]]
    return taps.sum(axis=-1)


def sum_by_masks(table: jax.Array, copies: jax.Array, ids: jax.Array) -> jax.Array:
    """The same. Its gradient is a dense sum, where a TPU would scatter one number at a time."""
    is_copy = jax.nn.one_hot(copies, len(table))
    selected = table if len(table) == 1 else jnp.tensordot(is_copy, table, 1, precision="highest")
    is_symbol = ids.swapaxes(1, 2)[:, :, None] == jnp.arange(table.shape[2])[:, None]
    return jnp.where(is_symbol, selected, 0).sum(axis=(1, 2))


@functools.partial(jax.custom_jvp, nondiff_argnums=(0, 1))
def max_pool(
    longest: int, dtype: str, embedding: jax.Array, kernel: jax.Array, texts: Texts
) -> jax.Array:
    """Each filter's highest response in each text of one shard: [rows, filters].

    `embedding` is [copies, symbols, size] and `kernel` is [copies, width, size, filters].
    `dtype` is that of the convolution's inputs; all else is float32.
    """
    return _search(longest, dtype, embedding, kernel, texts).scores


@max_pool.defjvp
def _max_pool_jvp(
    longest: int, dtype: str, primals: tuple, tangents: tuple
) -> tuple[jax.Array, jax.Array]:
    embedding, kernel, texts = primals
    windows = _search(longest, dtype, embedding, kernel, texts)
    responses = functools.partial(_responses, texts, windows.offsets)
    return windows.scores, jax.jvp(responses, (embedding, kernel), tangents[:2])[1]
