"""A matrix product of bfloat16 factors with a float32 result, as a CPU computes it fastest.

XLA uses a CPU's bfloat16 instructions only for such a product, and only if the left factor is not
transposed. Automatic differentiation would break both rules.
"""

import jax
import jax.numpy as jnp


def _product(left: jax.Array, right: jax.Array) -> jax.Array:
    halves = left.astype(jnp.bfloat16), right.astype(jnp.bfloat16)
    return jnp.matmul(*halves, preferred_element_type=jnp.float32)


half_product = jax.custom_vjp(_product)


def _backward(factors: tuple[jax.Array, jax.Array], gradient: jax.Array) -> tuple[jax.Array, ...]:
    left, right = factors
    # This changes no finite value. It stops XLA from folding the transposition into the product.
    transposed = jnp.maximum(left.T, jnp.finfo(left.dtype).min)
    return _product(gradient, right.T), _product(transposed, gradient)


half_product.defvjp(lambda *factors: (_product(*factors), factors), _backward)
