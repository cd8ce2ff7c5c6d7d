"""What transformers share. Dense layers see packed tokens; only attention sees padded rows."""

import functools
from typing import Any, ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp

from mscl_jax.encoders.compute import Compute
from mscl_jax.encoders.config import Pooling
from mscl_jax.encoders.pretrained import TransformerSpec
from mscl_jax.ops.half_product import half_product
from mscl_jax.ops.packing import Layout, take
from mscl_jax.types import PyTree, Tokens


def layer_norm(spec: TransformerSpec, name: str, use_bias: bool = True) -> nn.LayerNorm:
    # The fast variance loses digits on the outlier dimensions of pretrained encoders.
    return nn.LayerNorm(
        spec.layer_norm_epsilon, use_bias=use_bias, use_fast_variance=False, name=name
    )


def _half_product(inputs: jax.Array, kernel: jax.Array, *_: Any, **__: Any) -> jax.Array:
    return half_product(inputs, kernel)


def packed_dense(
    compute: Compute, features: int, name: str, inputs: jax.Array, use_bias: bool = True
) -> jax.Array:
    if compute.halves_only_factors:
        dense = nn.Dense(features, use_bias, dot_general=_half_product, name=name)
    else:
        dense = nn.Dense(features, use_bias, dtype=compute.dtype, name=name)
    outputs = dense(compute.keep_split(inputs).reshape(-1, inputs.shape[-1]))
    return compute.keep_split(outputs.reshape(*inputs.shape[:-1], features))


class Transformer(nn.Module):
    embeddings_class: ClassVar[Any]
    layer_class: ClassVar[Any]

    spec: TransformerSpec

    def __call__(self, tokens: Tokens) -> jax.Array:
        """The last layer's state at each text's first token, or their mean: [batch, hidden]."""
        if self.spec.pooling == Pooling.MEAN:
            sums = Layout.of(tokens).to_rows(self.hidden_states(tokens)).sum(axis=2)
            pooled = sums / jnp.maximum(tokens.lengths, 1)[..., None]
        else:
            pooled = self.hidden_states(tokens, first_token_only=True)
        return pooled.reshape(-1, self.spec.hidden_size)

    @nn.nowrap
    def output_of(self, hidden: PyTree) -> jax.Array:
        """From what one layer hands to the next."""
        return hidden

    @nn.compact
    def hidden_states(self, tokens: Tokens, first_token_only: bool = False) -> jax.Array:
        """The last layer's packed states: [shards, capacity or rows, hidden]."""
        spec, layout = self.spec, Layout.of(tokens)
        hidden = self.embeddings_class(spec, name="embeddings")(tokens, layout)
        names = [f"layer_{index}" for index in range(spec.layers)]
        if self.is_initializing():
            for index, name in enumerate(names):
                hidden = self.layer_class(spec, name=name)(hidden, layout, index, False)
            hidden = self.output_of(hidden)
            return take(hidden, layout.starts) if first_token_only else hidden

        key = self.make_rng("dropout") if self.has_rng("dropout") else None

        def apply(hidden: PyTree, layer: PyTree, first_token_only: bool = False) -> PyTree:
            params, index = layer
            rngs = {} if key is None else {"dropout": jax.random.fold_in(key, index)}
            module, variables = self.layer_class(spec, parent=None), {"params": params}
            return module.apply(variables, hidden, layout, index, first_token_only, rngs=rngs)

        params = self.variables["params"]
        *inner, last = [(params[name], index) for index, name in enumerate(names)]
        if spec.compute.rematerialize and inner:
            # In a loop, a compiler cannot keep the activations that it is told to recompute.
            body = jax.checkpoint(lambda *inputs: (apply(*inputs), None), prevent_cse=False)
            hidden, _ = jax.lax.scan(body, hidden, jax.tree.map(lambda *v: jnp.stack(v), *inner))
        else:
            # Jitted, one layer is traced and differentiated for all.
            hidden = functools.reduce(jax.jit(apply), inner, hidden)
        return self.output_of(apply(hidden, last, first_token_only))
