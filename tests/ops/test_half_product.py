import jax
import jax.numpy as jnp
import numpy as np

from mscl_jax.ops.half_product import half_product


def test_the_product_and_its_gradients_are_those_of_rounded_factors():
    rng = np.random.default_rng(0)
    left, right, gradient = (rng.normal(size=s).astype("f4") for s in [(9, 32), (32, 5), (9, 5)])
    product, backward = jax.vjp(half_product, left, right)

    a, b, g = (values.astype(jnp.bfloat16).astype(float) for values in [left, right, gradient])
    for ours, expected in zip(
        [product, *backward(gradient)], [a @ b, g @ b.T, a.T @ g], strict=True
    ):
        assert ours.dtype == np.float32
        np.testing.assert_allclose(ours, expected, atol=1e-5)
    assert abs(product - left @ right).max() > 1e-3
