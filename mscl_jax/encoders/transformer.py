"""What transformers share. Dense layers see packed tokens; only attention sees padded rows."""

import functools
from collections.abc import Callable
from typing import Any, ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp

from mscl_jax.encoders.compute import Compute
from mscl_jax.encoders.config import Pooling
from mscl_jax.encoders.low_rank import LowRankDense
from mscl_jax.encoders.pretrained import (
    LEAST_SQUARED_NORM,
    SENTENCE_HEAD,
    WORD_HEAD,
    TransformerSpec,
)
from mscl_jax.ops.activations import ACTIVATIONS
from mscl_jax.ops.half_product import half_product
from mscl_jax.ops.packing import Layout
from mscl_jax.types import PyTree, Tokens

Dense = Callable[[jax.Array], jax.Array]


def layer_norm(spec: TransformerSpec, name: str, use_bias: bool = True) -> nn.LayerNorm:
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


class _WordHead(nn.Module):
    """All of a masked-word head but its last layer, which is the classifier's start."""

    spec: TransformerSpec

    @nn.compact
    def __call__(self, hidden: jax.Array) -> jax.Array:
        spec, head = self.spec, self.spec.word_head
        hidden = packed_dense(spec.compute, spec.hidden_size, "dense", hidden, head.dense_has_bias)
        activation = ACTIVATIONS[head.activation or spec.activation]
        return layer_norm(spec, "norm", head.norm_has_bias)(activation(hidden))


class _SentenceHead(nn.Module):
    """What a sentence-transformers model does after pooling, but for a last normalization."""

    spec: TransformerSpec

    @nn.compact
    def __call__(self, vectors: jax.Array) -> jax.Array:
        for index, module in enumerate(self.spec.dense_modules):
            if module.normalizes_input:
                squares = jnp.square(vectors).sum(axis=-1, keepdims=True)
                vectors *= jax.lax.rsqrt(jnp.maximum(squares, LEAST_SQUARED_NORM))
            dense = functools.partial(packed_dense, self.spec.compute, module.size, inputs=vectors)
            outputs = dense(f"linear_{index}", use_bias=module.has_bias).astype(vectors.dtype)
            outputs = ACTIVATIONS[module.activation](outputs)
            if module.adds_input:
                is_resized = module.size != vectors.shape[-1]
                outputs += dense(f"residual_{index}", use_bias=False) if is_resized else vectors
            vectors = outputs
        return vectors[..., : self.spec.kept_features]


class Transformer(nn.Module):
    embeddings_class: ClassVar[Any]
    layer_class: ClassVar[Any]

    spec: TransformerSpec

    def __call__(self, tokens: Tokens) -> jax.Array:
        """Each text's vector: [batch, features]."""
        if not (window := self.spec.window):
            return self._vectors(tokens).reshape(-1, self.spec.vector_size)
        if tokens.mask is not None:
            lengths = tokens.mask.sum(axis=2, keepdims=True)
            shares = lengths / jnp.maximum(lengths.sum(axis=1, keepdims=True), 1)
            return (self._vectors(tokens).reshape(*shares.shape[:2], -1) * shares).sum(axis=1)
        # Every window but a text's last is full, so the same packed ids describe the windows.
        starts = jnp.arange(0, tokens.width, window)
        lengths = jnp.clip(tokens.lengths[..., None] - starts, 0, window)
        windows = Tokens(tokens.ids, jax.lax.collapse(lengths, 1, 3), min(tokens.width, window))
        shares = (lengths / jnp.maximum(tokens.lengths, 1)[..., None]).reshape(-1, len(starts), 1)
        return (self._vectors(windows).reshape(*shares.shape[:2], -1) * shares).sum(axis=1)

    @nn.compact
    def _vectors(self, tokens: Tokens) -> jax.Array:
        return _SentenceHead(self.spec, name=SENTENCE_HEAD)(self._pooled(tokens))

    @nn.nowrap
    def _pooled(self, tokens: Tokens) -> jax.Array:
        spec, layout, skipped = self.spec, Layout.of(tokens), self.spec.unpooled_tokens
        if spec.pooling == Pooling.MEAN and spec.mask_id is None:
            is_read = layout.is_token & (jnp.arange(tokens.width) >= skipped)
            sums = (layout.to_rows(self.hidden_states(tokens)) * is_read[..., None]).sum(axis=2)
            return sums / jnp.maximum(tokens.lengths - skipped, 1)[..., None]
        if skipped:
            firsts = jnp.where(tokens.lengths > skipped, skipped, 0)
            return layout.at(self.hidden_states(tokens), firsts)
        return self.hidden_states(tokens, one_token_only=True)

    @nn.nowrap
    def output_of(self, hidden: PyTree) -> jax.Array:
        """From what one layer hands to the next: the states, and perhaps more after them."""
        return hidden[0] if isinstance(hidden, tuple) else hidden

    @nn.compact
    def hidden_states(self, tokens: Tokens, one_token_only: bool = False) -> jax.Array:
        """The last layer's packed states; or one for each text, at its first token or its gap."""
        if self.spec.mask_id is None or not one_token_only:
            return self._layers(tokens, one_token_only)
        layout = Layout.of(tokens)
        gaps = layout.to_rows(jnp.asarray(tokens.ids) == self.spec.mask_id).argmax(axis=-1)
        hidden = layout.at(self._layers(tokens, False), gaps)
        return _WordHead(self.spec, name=WORD_HEAD)(hidden)

    @nn.nowrap
    def _layers(self, tokens: Tokens, first_token_only: bool) -> jax.Array:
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
