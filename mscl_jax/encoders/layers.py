"""Small layers that encoders and architectures share."""

from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax

from mscl_jax.encoders.compute import Compute
from mscl_jax.encoders.low_rank import LowRankDense
from mscl_jax.ops.dropout import dropout
from mscl_jax.ops.half_product import half_product

Dense = Callable[[jax.Array], jax.Array]
NORM_EPSILON = 1e-5  # Of the layer norm in a head.


class Dropout(nn.Module):
    """Active only when the model is applied with a `dropout` key, as the train step does."""

    rate: float

    def __call__(self, values: jax.Array) -> jax.Array:
        if self.rate == 0 or not self.has_rng("dropout"):
            return values
        return dropout(self.make_rng("dropout"), values, self.rate)


def layer_norm(spec: Any, name: str, use_bias: bool = True) -> nn.LayerNorm:
    # The fast variance loses digits on the outlier dimensions of pretrained encoders.
    return nn.LayerNorm(
        spec.layer_norm_epsilon, use_bias=use_bias, use_fast_variance=False, name=name
    )


def _half_product(inputs: jax.Array, kernel: jax.Array, *_: Any, **__: Any) -> jax.Array:
    return half_product(inputs, kernel)


def dense_layer(compute: Compute, features: int, name: str, use_bias: bool = True) -> Dense:
    """For [shards, ..., features]."""
    options: dict[str, Any] = {"name": name, "dtype": compute.dtype}
    if compute.halves_only_factors:
        options = {"name": name, "dot_general": _half_product}
    if compute.low_rank:
        dense: nn.Dense = LowRankDense(features, use_bias, rank=compute.low_rank, **options)
    else:
        dense = nn.Dense(features, use_bias, **options)

    def apply(inputs: jax.Array) -> jax.Array:
        outputs = dense(compute.keep_split(inputs).reshape(-1, inputs.shape[-1]))
        return compute.keep_split(outputs.reshape(*inputs.shape[:-1], features))

    return apply


def packed_dense(
    compute: Compute, features: int, name: str, inputs: jax.Array, use_bias: bool = True
) -> jax.Array:
    return dense_layer(compute, features, name, use_bias)(inputs)
