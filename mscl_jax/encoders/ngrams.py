"""A bag of hashed n-grams, as in fastText: each has an embedding, and a text is their sum."""

import dataclasses
from collections.abc import Iterable
from typing import Any, Self

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from mscl_jax.data.ngram_hashing import NgramTokenizer
from mscl_jax.encoders.base import EncoderRequest, EncoderSource, EncoderSpec
from mscl_jax.ops.onnx_graph import Value
from mscl_jax.types import Array, PyTree, Tokens

# Adam moves a weight by about its rate at each step. With this gain, a rate that suits a
# pretrained transformer also moves these embeddings, which start from nothing.
_GAIN = 30.0


@dataclasses.dataclass(frozen=True)
class NgramSpec(EncoderSpec):
    kind, names = "ngrams", ("ngrams",)
    prediction_tokens, pays_for_width = 65536, False

    buckets: int
    embedding_size: int

    @classmethod
    def configure(cls, request: EncoderRequest) -> Self:
        ngrams = request.ngrams
        return cls(ngrams.buckets, ngrams.embedding_size, dropout=request.config.dropout)

    def load(self, request: EncoderRequest, training_texts: Iterable[str]) -> EncoderSource:
        ngrams = request.ngrams
        tokenizer = NgramTokenizer(*ngrams.parsed_lengths(), self.buckets, ngrams.max_characters)
        return EncoderSource(self, tokenizer)

    def for_pairs(self, source: EncoderSource) -> EncoderSource:
        return source

    def graph(self, params: PyTree, ids: Value, mask: Value) -> Value:
        graph, counts = ids.graph, mask.astype(np.float32)
        sums = (counts[:, None] @ graph.look_up(params["embedding"], ids)).take(0, axis=1)
        return sums * _GAIN / graph.sqrt(graph.maximum(counts.sum(axis=1, keepdims=True), 1))

    def build(self, **module_options: Any) -> "Bag":
        return Bag(self, **module_options)


class Bag(nn.Module):
    spec: NgramSpec

    @nn.compact
    def __call__(self, tokens: Tokens) -> jax.Array:
        shape = self.spec.buckets, self.spec.embedding_size
        table = self.param("embedding", nn.initializers.normal(0.01 / _GAIN), shape)

        def pool(ids: Array, lengths: Array) -> jax.Array:
            rows = jnp.searchsorted(jnp.cumsum(lengths), jnp.arange(len(ids)), side="right")
            sums = jax.ops.segment_sum(jnp.asarray(table)[ids], rows, len(lengths), True)
            return sums * _GAIN / jnp.sqrt(jnp.maximum(lengths, 1))[:, None]

        return jax.vmap(pool)(tokens.ids, tokens.lengths).reshape(-1, shape[1])
