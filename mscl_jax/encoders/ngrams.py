"""A bag of hashed n-grams, as in fastText: each has an embedding, and a text is their sum."""

import dataclasses
from collections.abc import Iterable
from typing import Any, Self

import flax.linen as nn
import jax
import jax.numpy as jnp

from mscl_jax.core.types import Array, Tokens
from mscl_jax.data.ngram_hashing import NgramTokenizer
from mscl_jax.data.texts import Text
from mscl_jax.encoders.base import EncoderRequest, EncoderSource, EncoderSpec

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

    def load(self, request: EncoderRequest, training_texts: Iterable[Text]) -> EncoderSource:
        ngrams = request.ngrams
        tokenizer = NgramTokenizer(*ngrams.parsed_lengths(), self.buckets, ngrams.max_characters)
        return EncoderSource(self, tokenizer)

    def for_pairs(self, source: EncoderSource) -> EncoderSource:
        return source

    def build(self, **module_options: Any) -> "Bag":
        return Bag(self, **module_options)


class Bag(nn.Module):
    spec: NgramSpec

    @nn.compact
    def __call__(self, tokens: Tokens) -> jax.Array:
        shape = self.spec.buckets, self.spec.embedding_size
        table = self.param("embedding", nn.initializers.normal(0.01 / _GAIN), shape)

        def add_up(ids: Array, lengths: Array) -> jax.Array:
            rows = jnp.searchsorted(jnp.cumsum(lengths), jnp.arange(len(ids)), side="right")
            return jax.ops.segment_sum(jnp.asarray(table)[ids], rows, len(lengths), True)

        if tokens.mask is not None:  # It has gaps, since each length of n-gram has its columns.
            sums = tokens.mask.astype(table.dtype) @ jnp.take(table, tokens.ids, 0, mode="clip")
        else:
            sums = jax.vmap(add_up)(tokens.ids, tokens.lengths)
        vectors = sums * _GAIN / jnp.sqrt(jnp.maximum(tokens.lengths, 1))[..., None]
        return vectors.reshape(-1, shape[1])
