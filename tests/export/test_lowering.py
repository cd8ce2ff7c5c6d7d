"""JAX functions as ONNX graphs, held to JAX itself at sizes that the trace never saw."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, strategies

from mscl_jax.core.errors import UserError
from mscl_jax.lowering.graph import Graph
from mscl_jax.lowering.tracing import lower
from tests.helpers.graphs import session_of

WEIGHTS = np.random.default_rng(0).normal(size=(9, 6)).astype(np.float32)


def applied(module):
    def function(x):
        return module.apply(variables, x)

    variables = module.init(jax.random.key(0), np.ones((1, 4, 6), np.float32))
    return function


# Each takes vectors [batch, width, 6].
FUNCTIONS = {
    "activations": lambda x: nn.gelu(x) + nn.silu(x) + nn.softplus(x) + nn.elu(x) + nn.relu6(x),
    "softmax": lambda x: nn.softmax(x, axis=1) + nn.log_softmax(x),
    "moments": lambda x: x.mean(1) + x.std(1) + x.min(1) * x.max(1),
    "places": lambda x: x.argmax(1) - x.argmin(1) + (x > 0).any(1) + (x > 0).all(1),
    "running": lambda x: x.cumsum(1)[:, ::-1],
    "cuts": lambda x: jnp.concatenate([x[:, -1:, 1::2], x[:, :, :3], x[:, 0, None, 3:]], axis=1),
    "shifts": lambda x: jnp.pad(x, [(0, 0), (2, 1), (0, 0)], constant_values=3)[:, 1:],
    "stacks": lambda x: jnp.tile(jnp.stack(jnp.split(x, 3, axis=2), axis=1), 2),
    "picks": lambda x: jnp.take_along_axis(x, x[..., :1].argmax(1, keepdims=True), axis=1),
    "negative_whole_numbers": lambda x: (whole := (5 * x).astype(int)) // 3 + whole % 4 * 10,
    "one_hot": lambda x: nn.one_hot(x.argmax(2), 6) @ WEIGHTS.T,
    "products": lambda x: jnp.einsum("bqd,bkd,ed->bkqe", x, x, WEIGHTS),
    "broadcast_sums": lambda x: jnp.ones_like(x).sum(1) + jnp.arange(x.shape[1]).sum(),
    "triangle": lambda x: jnp.tril(x @ x.mT),
    "scan": lambda x: jax.lax.scan(lambda c, w: (c * w, c.sum(1)), x, WEIGHTS, reverse=True)[1],
    "convolution": applied(nn.Conv(4, (3,), feature_group_count=2, kernel_dilation=2)),
    "norms": applied(nn.Sequential([nn.LayerNorm(), nn.Dense(4), nn.RMSNorm()])),
    "attention": applied(nn.MultiHeadDotProductAttention(2)),
}


def session_for(function):
    graph = Graph()
    (made,) = lower(
        lambda table, ids: [function(table[ids]).astype(jnp.float32)],
        WEIGHTS,
        False,
        [graph.input("ids", "batch", "width")],
        ["batch", "width"],
    )
    graph.output("made", made.reshape(-1), "numbers")
    return session_of(graph)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_graph_computes_what_jax_does(name):
    session, function = session_for(FUNCTIONS[name]), jax.jit(FUNCTIONS[name])

    @given(strategies.sampled_from([(1, 1), (3, 5)]), strategies.integers(0, 99))
    def agrees(shape, seed):
        ids = np.random.default_rng(seed).integers(0, len(WEIGHTS), shape)
        (found,) = session.run(None, {"ids": ids})
        np.testing.assert_allclose(found, np.ravel(function(WEIGHTS[ids])), atol=2e-5, rtol=1e-5)

    agrees()


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda x: jnp.fft.fft(x).real, "complex64"),
        (lambda x: jnp.sort(x), "operation sort"),
        (lambda x: jax.lax.scan(lambda c, v: (c + v, c), x[:, 0], x.swapaxes(0, 1))[0], "scan"),
        (lambda x: sum(x[:, at] for at in range(x.shape[1])), "as a fixed number"),
    ],
)
def test_what_cannot_be_written_is_named(function, words):
    with pytest.raises(UserError, match=words):
        session_for(function)
