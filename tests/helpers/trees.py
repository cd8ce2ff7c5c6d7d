"""Trees of arrays."""

import jax
import numpy as np


def assert_trees_close(actual, expected, atol, rtol=0.0):
    def check(path, left, right):
        name = jax.tree_util.keystr(path)
        np.testing.assert_allclose(left, right, atol=atol, rtol=rtol, err_msg=name, equal_nan=False)

    jax.tree.map_with_path(check, actual, expected)


def with_gradient(encode, params):
    """The gradient of a scalar that depends on every output, and the outputs."""

    def loss(params):
        vectors = encode(params)
        return jax.numpy.sin(vectors).sum() / len(vectors), vectors

    return jax.jit(jax.grad(loss, has_aux=True))(params)
