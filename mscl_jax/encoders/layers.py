"""Small layers that encoders and architectures share."""

import flax.linen as nn
import jax

from mscl_jax.ops.dropout import dropout

NORM_EPSILON = 1e-5  # Of the layer norm in a head.


class Dropout(nn.Module):
    """Active only when the model is applied with a `dropout` key, as the train step does."""

    rate: float

    def __call__(self, values: jax.Array) -> jax.Array:
        if self.rate == 0 or not self.has_rng("dropout"):
            return values
        return dropout(self.make_rng("dropout"), values, self.rate)
