"""Trains a head on a frozen encoder's cached vectors, with the usual batches, step and loop."""

import dataclasses
import hashlib
import json
from collections.abc import Callable, Iterable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh

from mscl_jax.core.files import cache_folder
from mscl_jax.core.types import Prediction, PyTree, Vectors
from mscl_jax.data.texts import Text
from mscl_jax.encoders.base import EncoderSource, EncoderSpec
from mscl_jax.encoders.hub_classifiers import HubClassifier
from mscl_jax.fitting.file_hashes import file_hashes_of
from mscl_jax.fitting.setup import Setup
from mscl_jax.fitting.vector_cache import VectorCache
from mscl_jax.models.bundle import Bundle
from mscl_jax.models.forward_pass import Vectorizer, run_head
from mscl_jax.networks.architectures.base import Architecture

_CACHE_VERSION = 3  # Raise it when an encoder's function changes.


def cached(encoder: EncoderSource, setup: Setup) -> EncoderSource:
    """Its module has no weights, and takes `Vectors`."""
    spec, compute, config = encoder.spec, setup.prediction_compute, setup.config
    identity = [_CACHE_VERSION, spec.to_json() | {"dropout": 0}, compute.dtype, encoder.commit]
    identity += [config.encoder.name] if encoder.commit else [*file_hashes_of(config).values()]
    name = hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:24]
    # Each host has its own cache, and so its own texts left to read.
    mesh = Mesh(np.array(setup.mesh.local_devices), ("data",))
    vectorize = Vectorizer(encoder, compute, mesh, config.train.shard_parameters)
    folder, size = cache_folder("vectors") / name, vectorize.size
    cache = VectorCache(folder, size, vectorize, setup.observer.say, vectorize.texts_at_once)

    def vectors_of(texts: Iterable[Text]) -> np.ndarray:
        vectors = cache.vectors(encoder.tokenizer.encode(list(texts)))
        return np.array(vectors, np.float32).reshape(-1, size)

    passing = _Passing(size, spec.hub_classifier, dropout=spec.dropout)
    return dataclasses.replace(
        encoder, spec=passing, load_params=lambda: None, vectors_of=vectors_of
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class CachedBundle(Bundle):
    """A head that predicts from the cache. To be saved, it needs its encoder."""

    vectors_of: Callable[[Iterable[Text]], np.ndarray]

    def _run(self, texts: Iterable[Text]) -> Prediction:
        return run_head(self.model, self.params, self.vectors_of(texts))

    def with_encoder(self, encoder: EncoderSource) -> Bundle:
        model = self.model.clone(encoder_spec=encoder.spec)
        fields: Any = {
            field.name: getattr(self, field.name) for field in dataclasses.fields(Bundle)
        }
        params = self.params | model.place_encoder_params(encoder.load_params())
        return Bundle(**fields | {"model": model, "params": params})


def bundle_of(model: Architecture, params: PyTree, encoder: EncoderSource) -> Bundle:
    if encoder.vectors_of:
        return CachedBundle(model, params, encoder.tokenizer, vectors_of=encoder.vectors_of)
    return Bundle(model, params, encoder.tokenizer)


@dataclasses.dataclass(frozen=True)
class _Passing(EncoderSpec):
    size: int
    classifier: HubClassifier

    @property
    def hub_classifier(self) -> HubClassifier:
        return self.classifier

    def placeholder(self) -> Vectors:
        return Vectors(np.zeros((1, 1, self.size), np.float32))

    def build(self, **module_options: Any) -> nn.Module:
        return _Rows(**module_options)

    def encode_routed(self, stacked: PyTree, tokens: Any, *_: Any) -> jax.Array:
        return jax.lax.collapse(tokens.values, 0, 2)


class _Rows(nn.Module):
    def __call__(self, vectors: Vectors) -> jax.Array:
        return jax.lax.collapse(jnp.asarray(vectors.values), 0, 2)
