"""What transformers share. Dense layers see packed tokens; only attention sees padded rows."""

import functools
from typing import Any, ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp

from mscl_jax.core.types import PyTree, Tokens
from mscl_jax.encoders.pretrained import TransformerSpec
from mscl_jax.ops.packing import Layout


class Transformer(nn.Module):
    embeddings_class: ClassVar[Any]
    layer_class: ClassVar[Any]

    spec: TransformerSpec

    @nn.compact
    def __call__(self, tokens: Tokens) -> jax.Array:
        """Each text's vector: [batch, features]."""
        if not (window := self.spec.window):
            return self.spec.readout(self, tokens).reshape(-1, self.spec.vector_size)
        if tokens.mask is not None:
            lengths = tokens.mask.sum(axis=2)
        else:
            # Every window but a text's last is full, so the same packed ids describe the windows.
            starts = jnp.arange(0, tokens.width, window)
            lengths = jnp.clip(tokens.lengths.reshape(-1, 1) - starts, 0, window)
            by_shard = lengths.reshape(len(tokens.ids), -1)
            tokens = Tokens(tokens.ids, by_shard, min(tokens.width, window))
        shares = lengths / jnp.maximum(lengths.sum(axis=1, keepdims=True), 1)
        vectors = self.spec.readout(self, tokens).reshape(*shares.shape, -1)
        return (vectors * shares[..., None]).sum(axis=1)

    @nn.nowrap
    def output_of(self, hidden: PyTree) -> jax.Array:
        """From what one layer hands to the next: the states, and perhaps more after them."""
        return hidden[0] if isinstance(hidden, tuple) else hidden

    @nn.compact
    def hidden_states(self, tokens: Tokens, first_token_only: bool = False) -> jax.Array:
        """The last layer's packed states, or just the first of each text."""
        spec, layout = self.spec, Layout.of(tokens)
        hidden = self.embeddings_class(spec, name="embeddings")(tokens, layout)
        names = [f"layer_{index}" for index in range(spec.layers)]
        if self.is_initializing():
            for index, name in enumerate(names):
                hidden = self.layer_class(spec, name=name)(hidden, layout, index, False)
            hidden = self.output_of(hidden)
            return layout.firsts(hidden) if first_token_only else hidden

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
