"""Each fast kernel against a plain form of it: its values, and its gradients."""

import functools
from collections.abc import Callable, Iterator

import jax
import jax.numpy as jnp
import numpy as np

from mscl_jax.core.types import Tokens
from mscl_jax.diagnostics.selfchecks.findings import Context, Finding, relative_error
from mscl_jax.ops import attention, contrastive, dropout, max_pool
from mscl_jax.ops.packing import Layout
from mscl_jax.ops.queue import empty_queue, enqueue
from mscl_jax.ops.window_search import Texts

_LIMITS = {"float32": 1e-4, "float16": 5e-3, "bfloat16": 4e-2}
_LENGTHS, _WIDTH, _CAPACITY = np.array([184, 9, 70, 33]), 184, 384
_IS_TOKEN = np.arange(_WIDTH) < _LENGTHS[:, None]
_Function = Callable[..., jax.Array]


def check(context: Context) -> Iterator[Finding]:
    # Or an accelerator would round float32 products, and hide a small fault.
    with jax.default_matmul_precision("highest"):
        yield _attention(attention.attend, "attention", "float32")
        yield from (_packing(), _contrastive_loss(), _dropout())
        yield from (_max_pool("byte", 256), _max_pool("word", 1000))
    kernel: attention.Kernel = "cudnn" if context.chip.has_fused_attention else "xla"
    fused = functools.partial(attention.attend_fused, kernel=kernel)
    for dtype in ["bfloat16", "float16"] if kernel == "cudnn" else ["bfloat16"]:
        yield _attention(fused, f"fused attention ({kernel})", dtype)


def _normal(*shapes: tuple[int, ...]) -> list[np.ndarray]:
    rng = np.random.default_rng(0)
    return [rng.standard_normal(shape, np.float32) for shape in shapes]


def _compare(
    name: str, fast: _Function, plain: _Function, inputs: list[np.ndarray], dtype: str = "float32"
) -> Finding:
    def results(function: _Function) -> tuple[jax.Array, tuple[jax.Array, ...]]:
        def run(*inputs: jax.Array) -> tuple[jax.Array, tuple[jax.Array, ...]]:
            values, backward = jax.vjp(function, *inputs)
            weights = jnp.cos(jnp.arange(values.size, dtype=values.dtype)).reshape(values.shape)
            return values, backward(weights)

        return jax.jit(run)(*inputs)

    errors = map(float, map(relative_error, results(fast), results(plain)))
    named = dict(zip(["value_error", "gradient_error"], errors, strict=True))
    return Finding.of_errors(f"{name}, {dtype}", named, _LIMITS[dtype])


def _attention(attend: _Function, name: str, dtype: str) -> Finding:
    def fast(*rows: jax.Array) -> jax.Array:
        attended = attend(*(values[None].astype(dtype) for values in rows), _IS_TOKEN[None])
        return attended[0].astype(jnp.float32)[_IS_TOKEN]

    def plain(queries: jax.Array, keys: jax.Array, values: jax.Array) -> jax.Array:
        scores = jnp.einsum("rqhd,rkhd->rhqk", queries, keys) / queries.shape[-1] ** 0.5
        weights = jax.nn.softmax(scores, where=_IS_TOKEN[:, None, None])
        return jnp.einsum("rhqk,rkhd->rqhd", weights, values)[_IS_TOKEN]

    def at_tokens(function: _Function) -> _Function:
        return lambda *rows: function(*(jnp.where(_IS_TOKEN[..., None, None], r, 0) for r in rows))

    inputs = _normal(*[(len(_LENGTHS), _WIDTH, 2, 64)] * 3)
    return _compare(name, at_tokens(fast), at_tokens(plain), inputs, dtype)


def _packing() -> Finding:
    layout = Layout.of(Tokens(np.zeros((1, _CAPACITY), np.int32), _LENGTHS[None], _WIDTH))

    def fast(packed: jax.Array) -> jax.Array:
        return layout.from_rows(layout.to_rows(packed[None]).cumsum(axis=2))[0, : _LENGTHS.sum()]

    def plain(packed: jax.Array) -> jax.Array:
        texts = jnp.split(packed, _LENGTHS.cumsum())[:-1]
        return jnp.concatenate([text.cumsum(axis=0) for text in texts])

    return _compare("token packing", fast, plain, _normal((_CAPACITY, 8)))


def _max_pool(unit: str, symbols: int) -> Finding:
    ids, width = np.random.default_rng(0).integers(symbols, size=_CAPACITY), 4
    texts = Texts(jnp.array(ids), jnp.array(_LENGTHS), jnp.arange(len(_LENGTHS)) % 2, symbols)

    def fast(embedding: jax.Array, kernel: jax.Array) -> jax.Array:
        return max_pool.max_pool(_WIDTH, "float32", embedding, kernel, texts)

    def plain(embedding: jax.Array, kernel: jax.Array) -> jax.Array:
        pooled = []
        for row, text in enumerate(np.split(ids, _LENGTHS.cumsum())[:-1]):
            windows = embedding[row % 2, np.lib.stride_tricks.sliding_window_view(text, width)]
            pooled.append(jnp.einsum("twe,wef->tf", windows, kernel[row % 2]).max(axis=0))
        return jnp.stack(pooled)

    inputs = _normal((2, symbols, 16), (2, width, 16, 8))
    return _compare(f"{unit}-CNN pooling", fast, plain, inputs)


def _contrastive_loss() -> Finding:
    (features, earlier), labels = _normal((6, 8), (6, 8)), np.arange(6) % 2
    is_other, is_real = ~np.eye(6, 10, dtype=bool), np.ones(6, bool)
    is_positive = is_other & (labels[:, None] == np.concatenate([labels, labels[2:]]))

    def fast(features: jax.Array) -> jax.Array:
        queue = empty_queue(4, features=np.zeros(8, np.float32), labels=0)
        queue = enqueue(queue, is_real, features=earlier, labels=labels)
        return contrastive.supervised_contrastive_loss(
            features, labels, is_real, queue, temperature=0.2, detach_batch=False
        )

    def plain(features: jax.Array) -> jax.Array:
        every = jnp.concatenate([features, earlier[2:]])
        every /= jnp.linalg.norm(every, axis=1, keepdims=True)
        scores = jnp.exp(every[:6] @ every.T / 0.2)
        shares = scores / scores.sum(axis=1, where=is_other, keepdims=True)
        return -jnp.log(shares).mean(axis=1, where=is_positive).mean()

    return _compare("contrastive loss and queue", fast, plain, [features])


def _dropout() -> Finding:
    """Its masks are hashed, so they are held to their statistics."""
    ones, rate = jnp.ones((1000, 1000)), 0.1
    keys = jax.random.split(jax.random.key(0))
    first, second = (np.asarray(dropout.dropout(key, ones, rate)) for key in keys)
    errors = {
        "rate_error": abs(float((first == 0).mean()) - rate),
        "mean_error": abs(float(first.mean()) - 1),
        "correlation": abs(float(np.corrcoef(first.ravel(), second.ravel())[0, 1])),
    }
    return Finding.of_errors("dropout", errors, 5e-3)
