"""A pretrained encoder's vectors on a CPU, through ONNX Runtime with 8-bit products."""

import dataclasses
import functools
import logging
import tempfile
from pathlib import Path
from typing import Any, cast

import jax
import numpy as np
from flax import traverse_util

from mscl_jax.core.hardware import usable_cores
from mscl_jax.core.types import Array, PyTree, Tokens
from mscl_jax.data.probes import probe_texts
from mscl_jax.data.tokenizers import Encoded
from mscl_jax.encoders.base import EncoderSource, EncoderSpec
from mscl_jax.encoders.compute import Compute
from mscl_jax.encoders.surveys import Survey, uncut
from mscl_jax.lowering.graph import Graph
from mscl_jax.lowering.rounding import GaugedGraph, RoundedGraph
from mscl_jax.lowering.sessions import BATCH_TOKENS, by_size, open_session, run_batches
from mscl_jax.lowering.tracing import lower

_logger = logging.getLogger(__name__)
_LEAST_AGREEMENT = 0.97
_CHECKED_TEXTS = 12
_MANY_BATCHES = 4  # For each core.


def agreement(rounded: np.ndarray, exact: np.ndarray) -> float:
    """Their mean cosine, once centred: vectors are much alike, and a head reads how they differ."""
    first, second = np.array([rounded, exact]) - exact.mean(axis=0)
    lengths = np.linalg.norm(first, axis=1) * np.linalg.norm(second, axis=1)
    return float(np.mean((first * second).sum(axis=1) / np.maximum(lengths, 1e-30)))


class EncoderSession:
    """An encoder as a graph of the given kind."""

    def __init__(
        self, graph: Graph, spec: EncoderSpec, params: PyTree, is_for_many: bool = False
    ) -> None:
        def encode(params: PyTree, ids: Array, mask: Array) -> list[Any]:
            module = dataclasses.replace(spec, compute=Compute()).build()
            return [module.apply({"params": params}, Tokens.of_padded(ids, mask))]

        self._spec, names = spec, ["batch", "windows", "width"]
        axes = [name if name != "windows" or spec.window_length else 1 for name in names]
        ids, mask = graph.input("ids", *names), graph.input("mask", *names) > 0
        roundable = traverse_util.path_aware_map(
            lambda path, _: spec.is_roundable(cast(Any, path)), params
        )
        (vectors,) = lower(encode, params, roundable, [ids, mask], axes)
        graph.output("vectors", vectors, "batch", "features")
        if isinstance(graph, GaugedGraph):
            graph.output("peaks", graph.peaks(), "channels")
        with tempfile.TemporaryDirectory() as scratch:
            graph.save(path := Path(scratch, "encoder.onnx"), is_split=True)
            self._session = open_session(path, is_for_many)

    def _run(self, output: str, encoded: Encoded, rows: np.ndarray) -> list[np.ndarray]:
        lengths = encoded.lengths[rows, None]
        width = min(longest := max(lengths.max(), 1), self._spec.window_length or longest)
        places = np.arange(longest + -longest % width)
        mask = places < lengths
        ids = np.zeros(mask.shape, np.int64)
        ids[mask] = encoded.ids[(encoded.starts[rows, None] + places)[mask]]
        arrays = {"ids": ids, "mask": mask.astype(np.int64)}
        return self._session.run(
            [output], {name: array.reshape(len(rows), -1, width) for name, array in arrays.items()}
        )

    def __call__(self, encoded: Encoded) -> np.ndarray:
        tokens = self._spec.readings * encoded.lengths + len(self._spec.added_ids)
        run = functools.partial(self._run, "vectors", encoded)
        return run_batches(run, list(by_size((tokens + 1) / BATCH_TOKENS)))[0]

    def peaks(self, encoded: Encoded) -> np.ndarray:
        alone = np.arange(len(encoded.lengths))[:, None]
        return np.max([self._run("peaks", encoded, row)[0] for row in alone], axis=0)


class EightBitReader:
    """Before it reads, it compares itself with the float encoder on some of the texts.

    If it is not faithful, it reads in float. Of a survey's spare parts, it blanks such with NaN.
    """

    def __init__(self, encoder: EncoderSource, survey: Survey, is_pair: bool) -> None:
        self._encoder, self._survey, self._is_pair = encoder, survey, is_pair
        self._session: EncoderSession | None = None
        self._blanked: list[slice] = []

    def __call__(self, encoded: Encoded, among: Encoded | None = None) -> np.ndarray:
        """`among` are all the texts of which these are a part."""
        self._session = self._session or self._checked(among or encoded)
        vectors = self._session(encoded)
        for columns in self._blanked:
            vectors[:, columns] = np.nan
        return vectors

    def _checked(self, texts: Encoded) -> EncoderSession:
        (spec, wanted, spare), params = self._survey, jax.device_get(self._encoder.load_params())
        spec = uncut(spec)  # Or a vector would be rounded otherwise alone than within a survey.
        # The channels that stand out do so for any text. Fixed ones find the same every time.
        probes = self._encoder.tokenizer.encode(probe_texts(self._is_pair))
        sample, gauge = _sample(texts, probes), EncoderSession(GaugedGraph(), spec, params)
        exact, peaks = gauge(sample), gauge.peaks(probes)
        del gauge
        is_for_many = len(texts.ids) > _MANY_BATCHES * BATCH_TOKENS * usable_cores()
        rounded = (session := EncoderSession(RoundedGraph(peaks), spec, params, is_for_many))(
            sample
        )

        def agreement_in(columns: slice) -> float:
            return agreement(rounded[:, columns], exact[:, columns])

        if (least := min(map(agreement_in, wanted))) >= _LEAST_AGREEMENT:
            self._blanked = [part for part in spare if agreement_in(part) < _LEAST_AGREEMENT]
            return session
        _logger.warning(
            "In 8 bits the encoder's vectors agree with the true ones only to %.2f on these texts, "
            "so it reads in float32.", least,
        )  # fmt: skip
        return EncoderSession(Graph(), spec, params, is_for_many)


def _sample(texts: Encoded, fillers: Encoded) -> Encoded:
    """Different texts, from the shortest to the longest."""
    order = np.argsort(texts.lengths, kind="stable")
    spread = order[np.linspace(0, len(order) - 1, _CHECKED_TEXTS).astype(int)]
    rows = list({ids.tobytes(): ids for ids in map(texts.row, spread)}.values())
    return Encoded.of([*rows, *fillers.rows()][:_CHECKED_TEXTS])
