"""Runs a model over any number of texts, on the devices that hold its parameters."""

import dataclasses
import functools
from typing import cast

import jax
import numpy as np
from jax.sharding import Mesh

from mscl_jax.architectures import Architecture, Single
from mscl_jax.architectures.config import ModelConfig
from mscl_jax.data.prediction_batches import pack_by_length
from mscl_jax.data.tokenizers import Encoded
from mscl_jax.encoders.base import EncoderSource
from mscl_jax.encoders.compute import Compute
from mscl_jax.runtime import deadline
from mscl_jax.runtime.devices import put, replicated, split_along
from mscl_jax.runtime.hardware import Chip
from mscl_jax.tasks.single_label import SingleLabel
from mscl_jax.types import Prediction, PyTree, Tokens

_BRIEF_OPERATIONS = 2e12  # A CPU does these in less time than it compiles a few more shapes.
_ACCELERATOR_BATCH_FACTOR = 4


@functools.partial(jax.jit, static_argnums=(0, 1))
def _predict(model: Architecture, mesh: Mesh, params: PyTree, tokens: Tokens) -> Prediction:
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


class Vectorizer:
    """An encoder as it is before any training."""

    def __init__(self, encoder: EncoderSource, compute: Compute, mesh: Mesh) -> None:
        spec, task = dataclasses.replace(encoder.spec, compute=compute), SingleLabel(("",), ())
        self._model = Single(spec, task, ModelConfig(projection_size=0))
        self._encoder, self._mesh = encoder, mesh

    @functools.cached_property
    def _params(self) -> PyTree:
        init = functools.partial(self._model.init, method="predict")
        shapes = jax.eval_shape(init, jax.random.key(0), Tokens.placeholder())["params"]
        unused = {
            name: np.zeros(leaf.shape, np.float32) for name, leaf in shapes["classifier"].items()
        }
        params = {"encoder": self._encoder.load_params() or {}, "classifier": unused}
        return put(params, replicated(self._mesh))

    def __call__(self, encoded: Encoded) -> np.ndarray:
        """[texts, features]."""
        max_length = self._encoder.tokenizer.max_length
        return np.asarray(run_model(self._model, self._params, encoded, max_length).features)


def _run(model: Architecture, params: PyTree, encoded: Encoded, max_length: int) -> Prediction:
    mesh, spec = jax.tree.leaves(params)[0].sharding.mesh, model.encoder_spec
    is_accelerator = Chip.of(mesh.devices.flat[0]).is_accelerator
    is_brief = 0 < spec.token_operations * len(encoded.ids) < _BRIEF_OPERATIONS
    capacity = spec.prediction_tokens * (_ACCELERATOR_BATCH_FACTOR if is_accelerator else 1)
    batches = pack_by_length(
        encoded, max_length, mesh.size, capacity, is_accelerator or is_brief, is_accelerator
    )
    rows, pending, ahead = [], list[Prediction](), 16 if is_accelerator else 2
    for batch_rows, tokens in batches:
        jax.block_until_ready(pending[-ahead : 1 - ahead])  # Or a deadline would pass unseen.
        deadline.check()
        rows.append(batch_rows)
        pending.append(_predict(model, mesh, params, put(tokens, split_along(mesh, 0))))
    # Padding rows have a negative index, so they sort first.
    order, parts = (
        np.argsort(np.concatenate(rows))[-len(encoded.lengths) :],
        jax.device_get(pending),
    )
    logits = np.concatenate([part.logits for part in parts], axis=1)
    return Prediction(logits[:, order], np.concatenate([part.features for part in parts])[order])
