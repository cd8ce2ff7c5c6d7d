"""What transformers share. Dense layers see packed tokens; only attention sees padded rows."""

import dataclasses
import functools
import itertools
from collections.abc import Sequence
from typing import Any, ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp

from mscl_jax.core.types import Array, PyTree, Tokens
from mscl_jax.encoders.pretrained import TransformerSpec
from mscl_jax.ops.packing import Layout


class Transformer(nn.Module):
    embeddings_class: ClassVar[Any]
    layer_class: ClassVar[Any]

    spec: TransformerSpec

    @nn.compact
    def __call__(self, tokens: Tokens) -> jax.Array:
        """Each text's vector: [batch, features]."""
        if not self.spec.window:
            return self.spec.readout(self, tokens).reshape(-1, self.spec.vector_size)
        windows, lengths = _windows(tokens, self.spec.window)
        shares = lengths / jnp.maximum(lengths.sum(axis=1, keepdims=True), 1)
        vectors = self.spec.readout(self, windows).reshape(*shares.shape, -1)
        return (vectors * shares[..., None]).sum(axis=1)

    def frozen_states(self, tokens: Tokens) -> jax.Array:
        """What `Tokens.states` takes."""
        tokens = _windows(tokens, self.spec.window)[0] if self.spec.window else tokens
        return self.states_in(*self.handed_on(tokens, [self.spec.compute.frozen_layers]))

    @nn.nowrap
    def output_of(self, hidden: PyTree) -> jax.Array:
        """From what one layer hands to the next: the states, and perhaps more after them."""
        return hidden[0] if isinstance(hidden, tuple) else hidden

    @nn.nowrap
    def states_in(self, hidden: PyTree) -> jax.Array:
        """All of that which depends on the tokens."""
        return self.output_of(hidden)

    @nn.nowrap
    def with_states(self, hidden: PyTree, states: Array) -> PyTree:
        return (states, *hidden[1:]) if isinstance(hidden, tuple) else states

    @nn.nowrap
    def hidden_states(self, tokens: Tokens, first_token_only: bool = False) -> jax.Array:
        """The last layer's packed states, or just the first of each text."""
        return self.output_of(*self.handed_on(tokens, [self.spec.layers], first_token_only))

    @nn.compact
    def handed_on(
        self, tokens: Tokens, depths: Sequence[int], first_token_only: bool = False
    ) -> list[PyTree]:
        """By each of those layers, counted from 1. The deepest may compute first tokens alone."""
        spec, layout, top = self.spec, Layout.of(tokens), max(depths)
        frozen, start = spec.compute.frozen_layers, 0
        lowest = dataclasses.replace(spec, dropout=0.0) if frozen else spec
        hidden = self.embeddings_class(lowest, name="embeddings")(tokens, layout)
        if self.is_initializing():
            every = [hidden]
            for index in range(top):
                layer = self.layer_class(spec, name=f"layer_{index}")
                every.append(layer(every[-1], layout, index, first_token_only and index + 1 == top))
            return [every[depth] for depth in depths]
        if tokens.states is not None:
            hidden, start = self.with_states(hidden, tokens.states), frozen
        key = self.make_rng("dropout") if self.has_rng("dropout") else None

        def apply(hidden: PyTree, layer: PyTree, is_calm: bool, is_cut: bool = False) -> PyTree:
            params, index = layer
            rngs = {} if key is None or is_calm else {"dropout": jax.random.fold_in(key, index)}
            module, variables = self.layer_class(spec, parent=None), {"params": params}
            return module.apply(variables, hidden, layout, index, is_cut, rngs=rngs)

        # Jitted, one layer is traced and differentiated for all.
        jitted, found = jax.jit(apply, static_argnames="is_calm"), {start: hidden}
        stops = sorted(stop for stop in {start, frozen, top - 1, *depths} if start <= stop <= top)
        for low, high in itertools.pairwise(stops):
            layers = [(self.variables["params"][f"layer_{i}"], i) for i in range(low, high)]
            if high == top:
                hidden = apply(hidden, layers[0], high <= frozen, first_token_only)
            elif spec.compute.rematerialize:
                hidden = _recomputed(
                    functools.partial(apply, is_calm=high <= frozen), layers, hidden
                )
            else:
                step = functools.partial(jitted, is_calm=high <= frozen)
                hidden = functools.reduce(step, layers, hidden)
            found[high] = hidden
        return [found[depth] for depth in depths]


def _recomputed(apply: Any, layers: list[PyTree], hidden: PyTree) -> PyTree:
    """In a loop, a compiler cannot keep the activations that it is told to recompute."""
    body = jax.checkpoint(lambda *inputs: (apply(*inputs), None), prevent_cse=False)
    return jax.lax.scan(body, hidden, jax.tree.map(lambda *v: jnp.stack(v), *layers))[0]


def _windows(tokens: Tokens, window: int) -> tuple[Tokens, Array]:
    """With a row for each window; and their lengths, [texts, windows]."""
    if tokens.mask is not None:
        return tokens, tokens.mask.sum(axis=2)
    # Every window but a text's last is full, so the same packed ids describe the windows.
    starts = jnp.arange(0, tokens.width, window)
    lengths = jnp.clip(tokens.lengths.reshape(-1, 1) - starts, 0, window)
    by_shard = lengths.reshape(len(tokens.ids), -1)
    return tokens.replace(lengths=by_shard, width=min(tokens.width, window)), lengths
