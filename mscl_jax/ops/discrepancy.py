"""How far apart the domains in a batch lie."""

import chex
import jax
import jax.numpy as jnp

from mscl_jax.core.types import Array
from mscl_jax.ops.reductions import group_sums, masked_mean, members


def mean_pairwise_mmd(features: jax.Array, domains: Array, mask: Array) -> jax.Array:
    """The unbiased squared MMD under an RBF kernel, averaged over pairs of domains.

    A domain with fewer than two rows joins no pair, and with no pair the result is 0. The biased
    estimate would not do: on a few rows a domain it mostly measures their spread.
    """
    chex.assert_rank(features, 2)
    chex.assert_shape([domains, mask], features.shape[:1])
    squared_distance = jnp.square(features[:, None] - features).sum(axis=-1)
    is_pair = mask[:, None] & mask & ~jnp.eye(len(features), dtype=bool)
    median = jnp.nanmedian(jnp.where(is_pair, jax.lax.stop_gradient(squared_distance), jnp.nan))
    # The median is NaN without pairs, and 0 when most rows are equal.
    kernel = jnp.exp(-squared_distance / jnp.where(median > 1e-12, median, 1.0))

    membership = members(domains, mask)

    def sum_by_domains(pairs: jax.Array) -> jax.Array:
        return group_sums(group_sums(is_pair * pairs, membership).T, membership)

    counts = sum_by_domains(jnp.ones_like(kernel))
    means = sum_by_domains(kernel) / jnp.maximum(counts, 1)
    return _mean_over_pairs(_squared_distances(means), jnp.diag(counts) > 0)


def mean_pairwise_coral(features: jax.Array, domains: Array, mask: Array) -> jax.Array:
    """The mean squared difference of means plus that of covariances, over pairs of domains.

    A domain with fewer than two rows joins no pair, and with no pair the result is 0.
    """
    chex.assert_rank(features, 2)
    chex.assert_shape([domains, mask], features.shape[:1])
    membership, size = members(domains, mask), features.shape[1]
    counts = membership.sum(axis=0)
    means = group_sums(features, membership / jnp.maximum(counts, 1))
    centred = features - group_sums(means, membership.T)

    # Inner products of covariances follow from those of rows, so no covariance is ever formed.
    squares = jnp.square(jnp.matmul(centred, centred.T, precision="highest"))
    weights = membership / jnp.maximum(counts - 1, 1)
    products = group_sums(group_sums(squares, weights).T, weights) / size**2
    distances = jnp.square(means[:, None] - means).mean(axis=-1) + _squared_distances(products)
    return _mean_over_pairs(distances, counts > 1)


def _squared_distances(inner_products: jax.Array) -> jax.Array:
    squares = jnp.diag(inner_products)
    return squares[:, None] + squares - 2 * inner_products


def _mean_over_pairs(distances: jax.Array, is_counted: jax.Array) -> jax.Array:
    return masked_mean(distances, jnp.triu(is_counted[:, None] & is_counted, 1))
