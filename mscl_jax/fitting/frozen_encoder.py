"""Trains a head on a frozen encoder's cached vectors, with the usual batches, step and loop."""

import dataclasses
import functools
import hashlib
import json
import logging
from collections.abc import Callable, Iterable

import numpy as np
from jax.sharding import Mesh

from mscl_jax.core.files import cache_folder
from mscl_jax.core.hardware import Precision
from mscl_jax.data.texts import Text
from mscl_jax.data.tokenizers import Encoded
from mscl_jax.encoders.base import EncoderSource
from mscl_jax.encoders.passing import Passing
from mscl_jax.encoders.surveys import Survey, usual_surveys
from mscl_jax.fitting.file_hashes import file_hashes_of
from mscl_jax.fitting.setup import Setup
from mscl_jax.fitting.vector_cache import Shelf, VectorCache
from mscl_jax.models.bundle import Bundle, Frozen
from mscl_jax.models.eight_bits import EightBitReader
from mscl_jax.models.forward_pass import Vectorizer, texts_at_once

_logger = logging.getLogger(__name__)
_CACHE_VERSION = 4  # Raise it when an encoder's function changes.
_MOST_SURVEYED = 50_000  # Texts. A survey takes six times the disk.


def _hash(identity: object) -> str:
    return hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:24]


def _frozen(encoder: EncoderSource, setup: Setup) -> Frozen:
    config = setup.config
    files = config.encoder.name if encoder.commit else [*file_hashes_of(config).values()]
    return Frozen(_hash([encoder.commit, files]), setup.reads_in_int8(encoder.spec))


@dataclasses.dataclass
class _Reading:
    """From texts to vectors, by way of the cache. Its encoder's spec says how to compute."""

    encoder: EncoderSource
    frozen: Frozen
    mesh: Mesh
    is_pair: bool
    is_split: bool = False
    say: Callable[[str], None] = _logger.info

    def __post_init__(self) -> None:
        # Each host has its own cache, and so its own texts left to read.
        self.mesh = Mesh(np.array(self.mesh.local_devices), ("data",))
        self._surveys = [Survey.plain(self.encoder.spec), *usual_surveys(self.encoder.spec)]
        self._readers: dict[int, Vectorizer | EightBitReader] = {}

    def _shelf(self, survey: Survey) -> Shelf:
        spec = survey.spec
        identity = [
            _CACHE_VERSION,
            self.frozen,
            spec.to_json() | {"dropout": 0},
            spec.compute.dtype,
        ]
        return Shelf(cache_folder("vectors") / _hash(identity), spec.vector_size, *survey.wanted)

    def _reader(self, at: int, among: Encoded) -> Callable[[Encoded], np.ndarray]:
        if at not in self._readers:
            wide = dataclasses.replace(self.encoder, spec=self._surveys[at].spec)
            self._readers = {
                at: EightBitReader(self.encoder, self._surveys[at], self.is_pair)
                if self.frozen.is_rounded
                else Vectorizer(wide, wide.spec.compute, self.mesh, self.is_split)
            }
        reader = self._readers[at]
        return reader if isinstance(reader, Vectorizer) else functools.partial(reader, among=among)

    def __call__(self, texts: Iterable[Text]) -> np.ndarray:
        encoded = self.encoder.tokenizer.encode(list(texts))
        shelves = [self._shelf(survey) for survey in self._surveys]
        at = int(len(shelves) > 1 and len(encoded.lengths) <= _MOST_SURVEYED)
        own, read = shelves.pop(at), self._reader(at, encoded)
        vectors = VectorCache(own, read, shelves, self.say, texts_at_once(self.mesh)).vectors(
            encoded
        )
        return np.array(vectors, np.float32).reshape(-1, self.encoder.spec.vector_size)


def cached(encoder: EncoderSource, setup: Setup) -> EncoderSource:
    """Its module has no weights, and takes `Vectors`."""
    config, spec = setup.config, dataclasses.replace(encoder.spec, compute=setup.prediction_compute)
    reading = _Reading(
        dataclasses.replace(encoder, spec=spec),
        _frozen(encoder, setup),
        setup.mesh,
        bool(config.data.pair_column),
        config.train.shard_parameters,
        setup.observer.say,
    )
    passing = Passing.of(encoder.spec, spec.vector_size)
    return dataclasses.replace(encoder, spec=passing, load_params=lambda: None, vectors_of=reading)


def with_encoder(head: Bundle, encoder: EncoderSource, setup: Setup) -> Bundle:
    """The whole model, as it is to be saved."""
    model = head.model.clone(encoder_spec=encoder.spec)
    params = head.params | model.place_encoder_params(encoder.load_params())
    frozen = _frozen(encoder, setup)
    return dataclasses.replace(head, model=model, params=params, frozen=frozen, vectors_of=None)


def through_cache(bundle: Bundle, mesh: Mesh) -> Bundle:
    """A model that is on `mesh`. If its encoder is frozen, it reads no text that a run has read."""
    if not (bundle.frozen and (encoder := bundle.sole_encoder)):
        return bundle
    frozen = bundle.frozen._replace(is_rounded=bundle.reads_in_int8(mesh, Precision.AUTO))
    is_split = bool(encoder.spec.compute.batch_sharding)
    reading = _Reading(encoder, frozen, mesh, bool(bundle.pair_columns), is_split)
    return dataclasses.replace(bundle, vectors_of=reading)
