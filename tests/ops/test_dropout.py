import jax
import jax.numpy as jnp
import numpy as np
import pytest

from mscl_jax.core.devices import data_mesh, split_along
from mscl_jax.ops.dropout import dropout

ONES = np.ones((1024, 768), np.float32)


def correlation(left, right):
    return abs(np.corrcoef(left.ravel(), right.ravel())[0, 1])


@pytest.mark.parametrize("rate", [0.1, 0.5, 0.9])
def test_masks_look_like_independent_coin_flips(rate):
    values = np.asarray(dropout(jax.random.key(0), ONES, rate))
    dropped, noise = values == 0, 5 / np.sqrt(ONES.size)

    np.testing.assert_allclose(np.unique(values), [0, 1 / (1 - rate)])
    assert abs(dropped.mean() - rate) < noise / 2
    for axis, count in enumerate(ONES.shape):
        spread = np.sqrt(rate * (1 - rate) / count)
        assert dropped.mean(axis).std() == pytest.approx(spread, rel=0.15)
    for lag in [1, 2, 3, 64, 768, 2**16]:
        assert correlation(dropped.ravel()[lag:], dropped.ravel()[:-lag]) < noise
    other_key = jax.random.fold_in(jax.random.key(0), 1)
    assert correlation(dropped, np.asarray(dropout(other_key, ONES, rate)) == 0) < noise


def test_the_gradient_and_every_sharding_use_the_same_mask():
    def apply(values):
        return dropout(jax.random.key(3), values, 0.5)

    sharded = jax.device_put(ONES, split_along(data_mesh(), 0))
    np.testing.assert_array_equal(jax.jit(apply)(sharded), apply(ONES))
    np.testing.assert_array_equal(jax.grad(lambda v: jnp.sum(apply(v)))(ONES), apply(ONES))
