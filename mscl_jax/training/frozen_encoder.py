"""Trains a head on a frozen encoder's cached vectors, with the usual batches, step and loop.

A stand-in takes the encoder's place. Its "token ids" are the bits of a text's vector.
"""

import dataclasses
import hashlib
import json
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NoReturn

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh

from mscl_jax.data.texts import Text
from mscl_jax.data.tokenizers import Tokenizer
from mscl_jax.encoders.base import EncoderSource, EncoderSpec, padded
from mscl_jax.encoders.pretrained import TransformerSpec
from mscl_jax.inference.bundle import Bundle
from mscl_jax.inference.forward_pass import Vectorizer
from mscl_jax.runtime.files import cache_folder
from mscl_jax.training.setup import Setup
from mscl_jax.training.vector_cache import VectorCache
from mscl_jax.types import Array, PyTree, Tokens

_CACHE_VERSION = 2  # Raise it when an encoder's function changes.


def stand_in(encoder: EncoderSource, setup: Setup, file_hashes: dict[str, str]) -> EncoderSource:
    """`file_hashes` identify a checkpoint that is a folder."""
    spec, compute = encoder.spec, setup.prediction_compute
    assert isinstance(spec, TransformerSpec)
    identity = [_CACHE_VERSION, spec.to_json() | {"dropout": 0}, compute.dtype, encoder.commit]
    identity += [setup.config.encoder.name] if encoder.commit else [*file_hashes.values()]
    name = hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:24]
    # Each host has its own cache, and so its own texts left to read.
    vectorize = Vectorizer(encoder, compute, Mesh(np.array(setup.mesh.local_devices), ("data",)))
    cache = VectorCache(cache_folder("vectors") / name, spec.vector_size, vectorize)
    return EncoderSource(
        _VectorSpec(spec, dropout=spec.dropout),
        _VectorTokenizer(encoder.tokenizer, cache, spec.vector_size),
        commit=encoder.commit,
        load_words=encoder.load_words,
        load_rest=encoder.load_rest,
    )


def vectors_of(stand_in: EncoderSource, texts: Iterable[Text]) -> np.ndarray:
    bits = stand_in.tokenizer.encode(texts).ids
    return bits.view(np.float32).reshape(-1, stand_in.tokenizer.max_length)


def with_encoder(head: Bundle, encoder: EncoderSource) -> Bundle:
    """The whole model, from one that was trained with the encoder's stand-in."""
    model = head.model.clone(encoder_spec=encoder.spec)
    params = head.params | model.place_encoder_params(encoder.load_params())
    return dataclasses.replace(head, model=model, params=params, tokenizer=encoder.tokenizer)


@dataclasses.dataclass(frozen=True)
class _VectorSpec(EncoderSpec):
    prediction_tokens, pays_for_width = 2**16, False

    real: TransformerSpec

    @property
    def hub_activation(self) -> Callable[[jax.Array], jax.Array] | None:
        return self.real.hub_activation

    def exportable_size(self, size: int) -> int:
        return self.real.exportable_size(size)

    def build(self, **module_options: Any) -> nn.Module:
        return _Vectors(self.real.vector_size, **module_options)

    def encode_routed(
        self, stacked: PyTree, tokens: Tokens, copies: Array, key: jax.Array | None
    ) -> jax.Array:
        return _vectors(tokens, self.real.vector_size)


def _vectors(tokens: Tokens, size: int) -> jax.Array:
    bits, _ = padded(tokens.replace(width=size))
    return jax.lax.bitcast_convert_type(bits, jnp.float32)


class _Vectors(nn.Module):
    size: int

    def __call__(self, tokens: Tokens) -> jax.Array:
        return _vectors(tokens, self.size)


class _VectorTokenizer(Tokenizer):
    def __init__(self, tokenizer: Tokenizer, cache: VectorCache, size: int) -> None:
        self._tokenizer, self._cache, self.max_length = tokenizer, cache, size

    def _whole_ids(self, texts: Iterable[Text]) -> Iterator[np.ndarray]:
        vectors = self._cache.vectors(self._tokenizer.encode(list(texts)))
        return (vector.view("<i4") for vector in vectors)

    def save(self, folder: Path) -> NoReturn:
        raise TypeError("A model is saved with its real encoder.")

    @classmethod
    def load(cls, folder: Path, **settings: Any) -> NoReturn:
        raise TypeError("A model is saved with its real encoder.")
