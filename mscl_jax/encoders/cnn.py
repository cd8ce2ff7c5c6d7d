"""The byte-CNN and the word-CNN of Li et al. 2018: embed, convolve, ReLU, max over time."""

import dataclasses
import functools
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Self

import flax.linen as nn
import jax
import jax.numpy as jnp

from mscl_jax.core.errors import require
from mscl_jax.core.types import Array, PyTree, Tokens
from mscl_jax.data.texts import Text
from mscl_jax.data.tokenizers import ByteTokenizer, VocabularyTokenizer
from mscl_jax.encoders.base import EncoderRequest, EncoderSource, EncoderSpec, padded
from mscl_jax.encoders.config import Case, Pooling
from mscl_jax.encoders.word_vectors import load_embedding
from mscl_jax.ops.max_pool import max_pool
from mscl_jax.ops.window_search import Texts

EMBEDDING_SCALE = 0.3
_PAPER_WIDTHS = {"byte_cnn": (2, 4, 8, 16, 32), "word_cnn": (3, 4, 5)}


@dataclasses.dataclass(frozen=True)
class CnnSpec(EncoderSpec):
    kind = "cnn"
    names, character_level = tuple(_PAPER_WIDTHS), ("byte_cnn",)
    prediction_tokens, pays_for_width = 16384, False

    vocab_size: int
    embedding_size: int
    widths: tuple[int, ...]
    filters: int  # For each width.

    @classmethod
    def configure(cls, request: EncoderRequest) -> Self:
        config, cnn = request.config, request.cnn
        require(
            config.pooling == Pooling.FIRST, "A CNN pools by its maximum. Unset encoder.pooling."
        )
        return cls(
            vocab_size=256 if config.name == "byte_cnn" else cnn.vocab_size,
            embedding_size=cnn.embedding_size,
            widths=cnn.parsed_widths() or _PAPER_WIDTHS[config.name],
            filters=cnn.filters * (2 if request.is_baseline and cnn.double_baseline else 1),
            dropout=config.dropout,
        )

    def load(self, request: EncoderRequest, training_texts: Iterable[Text]) -> EncoderSource:
        cnn, lengths = request.cnn, (request.config.max_length, request.config.tail_length)
        if request.config.name == "byte_cnn":
            return EncoderSource(self, ByteTokenizer(*lengths, folds_case=cnn.case == Case.FOLD))

        tokenizer = VocabularyTokenizer.of_words(
            training_texts, cnn.vocab_size, cnn.case != Case.KEEP, *lengths
        )
        words, path = tokenizer.vocabulary(), Path(cnn.word_vectors).expanduser()
        spec = dataclasses.replace(self, vocab_size=len(words))
        if not cnn.word_vectors:
            return EncoderSource(spec, tokenizer)
        require(path.is_file(), f"cnn.word_vectors names {path}, which is not a file.")
        return EncoderSource(
            spec, tokenizer, lambda: {"embedding": load_embedding(path, words, cnn.embedding_size)}
        )

    def build(self, **module_options: Any) -> "Cnn":
        return Cnn(self, **module_options)

    def depth(self, path: tuple[str, ...]) -> int:
        return 2 if path[-1] == "embedding" else 1

    def encode_routed(
        self, stacked: PyTree, tokens: Tokens, copies: Array, key: jax.Array | None
    ) -> jax.Array:
        """Encodes text i with copy `copies[i]` of the stacked parameters: [batch, features]."""
        texts = Texts(
            jnp.asarray(tokens.ids),
            jnp.asarray(tokens.lengths),
            jnp.reshape(copies, tokens.lengths.shape),
            blank=self.vocab_size,
        )
        pool_shard = functools.partial(max_pool, tokens.width, self.compute.dtype)
        pool = jax.vmap(pool_shard, in_axes=(None, None, 0))
        pooled = []
        for width in self.widths:
            highest = pool(stacked["embedding"], stacked[f"kernel_{width}"], texts)
            highest = self.compute.keep_split(highest).reshape(-1, self.filters)
            pooled.append(highest + stacked[f"bias_{width}"][copies])
        return nn.relu(jnp.concatenate(pooled, axis=-1))


class Cnn(nn.Module):
    spec: CnnSpec

    @nn.compact
    def __call__(self, tokens: Tokens) -> jax.Array:
        spec, size = self.spec, self.spec.embedding_size
        normal = nn.initializers.normal(EMBEDDING_SCALE)
        params = {"embedding": self.param("embedding", normal, (spec.vocab_size, size))}
        uniform = nn.initializers.variance_scaling(1 / 3, "fan_in", "uniform")
        for width in spec.widths:
            kernel, bias = f"kernel_{width}", f"bias_{width}"
            params[kernel] = self.param(kernel, uniform, (width, size, spec.filters))
            params[bias] = self.param(bias, nn.initializers.zeros, (spec.filters,))
        if tokens.is_padded:
            return _by_plain_convolution(params, spec.widths, *padded(tokens))
        stacked = {name: value[None] for name, value in params.items()}
        return spec.encode_routed(stacked, tokens, jnp.zeros(tokens.lengths.size, int), None)


def _by_plain_convolution(
    params: PyTree, widths: tuple[int, ...], ids: jax.Array, mask: jax.Array
) -> jax.Array:
    """What `max_pool` computes, without its search through packed chunks."""
    vectors, lengths = (params["embedding"][ids] * mask[..., None]).mT, mask.sum(axis=1)
    pooled = []
    for width in widths:
        kernel, padding = params[f"kernel_{width}"].T, [(0, width - 1)]
        scores = jax.lax.conv_general_dilated(vectors, kernel, (1,), padding)
        is_window = jnp.arange(ids.shape[1]) <= jnp.maximum(lengths - width, 0)[:, None]
        highest = (scores + jnp.where(is_window, 0, -jnp.inf)[:, None]).max(axis=2)
        pooled.append(highest + params[f"bias_{width}"])
    return nn.relu(jnp.concatenate(pooled, axis=-1))
