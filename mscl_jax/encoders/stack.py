"""Several copies of one encoder, such as one for each source domain."""

import flax.linen as nn
import jax
import jax.numpy as jnp

from mscl_jax.core.types import Array, PyTree, Tokens
from mscl_jax.encoders.base import EncoderSpec


class EncoderStack(nn.Module):
    """The copies' parameters are stacked along a leading axis, so one program serves them all."""

    spec: EncoderSpec
    count: int

    def setup(self) -> None:
        def init(key: jax.Array) -> PyTree:
            return self.spec.build(parent=None).init(key, self.spec.placeholder()).get("params", {})

        self.stacked = self.param(
            "copies", lambda key: jax.vmap(init)(jax.random.split(key, self.count))
        )

    def routed(self, tokens: Tokens, copies: Array) -> jax.Array:
        """Text i through copy `copies[i]` alone: [batch, features]."""
        return self.spec.encode_routed(self.stacked, tokens, copies, self._dropout_key())

    def each(self, tokens: Tokens) -> jax.Array:
        """Every text through every copy: [copies, batch, features]."""
        encoder, key = self.spec.build(parent=None), self._dropout_key()

        def encode(copy: PyTree) -> PyTree:
            params, index = copy
            rngs = {} if key is None else {"dropout": jax.random.fold_in(key, index)}
            return encoder.apply({"params": params}, tokens, rngs=rngs)

        return jax.lax.map(encode, (self.stacked, jnp.arange(self.count)))

    def _dropout_key(self) -> jax.Array | None:
        return self.make_rng("dropout") if self.has_rng("dropout") else None


def stack_params(encoder_params: PyTree, count: int) -> PyTree:
    """The parameters of a stack whose copies all start as `encoder_params`."""
    return {"copies": jax.tree.map(lambda value: jnp.stack([value] * count), encoder_params)}
