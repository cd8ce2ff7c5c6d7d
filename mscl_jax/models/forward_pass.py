"""Runs a model over any number of texts, on the devices that hold its parameters."""

import dataclasses
import functools
import math
from collections.abc import Iterable
from typing import Any, cast

import jax
import numpy as np
from jax.sharding import Mesh

from mscl_jax.core import deadline, memory
from mscl_jax.core.devices import put, put_weights, replicated, split_along
from mscl_jax.core.hardware import Chip
from mscl_jax.core.types import Prediction, PyTree, Tokens, Vectors
from mscl_jax.data.packing import PADDING_ROW
from mscl_jax.data.prediction_batches import pack_by_length
from mscl_jax.data.tokenizers import Encoded
from mscl_jax.encoders.base import EncoderSource
from mscl_jax.encoders.compute import Compute
from mscl_jax.encoders.passing import Passing
from mscl_jax.networks.architectures import Architecture, Single
from mscl_jax.networks.config import ModelConfig
from mscl_jax.networks.tasks.single_label import SingleLabel

_BRIEF_OPERATIONS = 2e12  # A CPU does these in less time than it compiles a few more shapes.
# And these in less than one shape. So few texts go in small batches, and short ones share a width.
_FEW_OPERATIONS, _FEW_BATCH_DIVISOR, _FEW_WIDTH = 1e11, 4, 64
_ACCELERATOR_BATCH_FACTOR, _VECTOR_ROWS = 4, 128
_CPU_TEXTS, _ACCELERATOR_TEXTS = 256, 4096  # For each device.


@functools.partial(jax.jit, static_argnums=(0, 1))
def _predict(
    model: Architecture, mesh: Mesh, params: PyTree, tokens: Tokens | Vectors
) -> Prediction:
    prediction = cast(Prediction, model.apply({"params": params}, tokens, method="predict"))
    normalised = prediction.replace(logits=model.task.log_probabilities(prediction.logits))
    return jax.lax.with_sharding_constraint(normalised, replicated(mesh))  # For every host.


def run_model(model: Architecture, params: PyTree, encoded: Encoded, max_length: int) -> Prediction:
    """For one text or more, in their order, as NumPy arrays. The logits are log-probabilities."""
    prediction, compute = _run(model, params, encoded, max_length), model.encoder_spec.compute
    if compute.dtype == "float16" and not np.isfinite(prediction.logits).all():
        wider = model.computing(dataclasses.replace(compute, dtype="float32"))
        return _run(wider, params, encoded, max_length)
    return prediction


def run_head(model: Architecture, params: PyTree, vectors: np.ndarray) -> Prediction:
    """The same, from the vectors that its encoders would give."""
    model = model.clone(encoder_spec=Passing.of(model.encoder_spec, vectors.shape[1]))
    params = params | model.place_encoder_params({})
    mesh = jax.tree.leaves(params)[0].sharding.mesh
    rows = np.arange(len(vectors))
    padded = np.pad(rows, (0, -len(rows) % (mesh.size * _VECTOR_ROWS)), constant_values=PADDING_ROW)
    batches = padded.reshape(-1, mesh.size, _VECTOR_ROWS)
    return _gathered(model, params, ((at.ravel(), Vectors(vectors[at])) for at in batches))


def texts_at_once(mesh: Mesh) -> int:
    """With fewer in a call, short texts would fill the first device and leave the rest padding."""
    is_accelerator = Chip.of(mesh.devices.flat[0]).is_accelerator
    return mesh.size * (_ACCELERATOR_TEXTS if is_accelerator else _CPU_TEXTS)


class Vectorizer:
    """An encoder as it is before any training."""

    def __init__(
        self, encoder: EncoderSource, compute: Compute, mesh: Mesh, is_split: bool = False
    ) -> None:
        sharding = split_along(mesh, 0) if is_split else None
        compute = dataclasses.replace(compute, batch_sharding=sharding)
        spec, task = dataclasses.replace(encoder.spec, compute=compute), SingleLabel(("",), ())
        self._model = Single(spec, task, ModelConfig(projection_size=0))
        self._encoder, self._mesh, self._is_split = encoder, mesh, is_split

    @functools.cached_property
    def _params(self) -> PyTree:
        size = self._encoder.spec.vector_size
        unused = {"kernel": np.zeros((size, 1), np.float32), "bias": np.zeros(1, np.float32)}
        encoder = put_weights(self._encoder.load_params() or {}, self._mesh, self._is_split)
        return {"encoder": encoder, "classifier": put(unused, replicated(self._mesh))}

    def __call__(self, encoded: Encoded) -> np.ndarray:
        """[texts, features]."""
        max_length = self._encoder.tokenizer.max_length
        return np.asarray(run_model(self._model, self._params, encoded, max_length).features)


def _run(model: Architecture, params: PyTree, encoded: Encoded, max_length: int) -> Prediction:
    mesh, spec = jax.tree.leaves(params)[0].sharding.mesh, model.encoder_spec
    is_accelerator = Chip.of(mesh.devices.flat[0]).is_accelerator
    operations = spec.token_operations * spec.readings * len(encoded.ids) or math.inf
    pack = functools.partial(pack_by_length, encoded, max_length, mesh.size)
    capacity = spec.prediction_tokens // spec.readings
    if is_accelerator:
        batches = pack(capacity * _ACCELERATOR_BATCH_FACTOR, is_coarse=True, is_aligned=True)
    elif operations < _FEW_OPERATIONS:
        batches = pack(capacity // _FEW_BATCH_DIVISOR, is_coarse=True, least_width=_FEW_WIDTH)
    else:
        batches = pack(capacity, is_coarse=operations < _BRIEF_OPERATIONS)
    return _gathered(model, params, batches)


def _gathered(
    model: Architecture, params: PyTree, batches: Iterable[tuple[np.ndarray, Any]]
) -> Prediction:
    mesh, rows, pending = jax.tree.leaves(params)[0].sharding.mesh, [], list[Prediction]()
    ahead = 16 if Chip.of(mesh.devices.flat[0]).is_accelerator else 2
    for batch_rows, inputs in batches:
        jax.block_until_ready(pending[-ahead : 1 - ahead])  # Or a deadline would pass unseen.
        deadline.check()
        memory.check()
        rows.append(batch_rows)
        pending.append(_predict(model, mesh, params, put(inputs, split_along(mesh, 0))))
    places, parts = np.concatenate(rows), jax.device_get(pending)
    order = np.argsort(places)[(places == PADDING_ROW).sum() :]  # Padding sorts first.
    logits = np.concatenate([part.logits for part in parts], axis=1)
    return Prediction(logits[:, order], np.concatenate([part.features for part in parts])[order])
