"""Runs a model over any number of texts, on the devices that hold its parameters."""

import functools
from typing import cast

import jax
import numpy as np
from jax.sharding import Mesh

from mscl_jax.architectures import Architecture
from mscl_jax.data.packing import pack_by_length
from mscl_jax.data.tokenizers import Encoded
from mscl_jax.runtime.devices import put, replicated, split_along
from mscl_jax.types import Prediction, PyTree, Tokens


@functools.partial(jax.jit, static_argnums=(0, 1))
def _predict(model: Architecture, mesh: Mesh, params: PyTree, tokens: Tokens) -> Prediction:
    prediction = cast(Prediction, model.apply({"params": params}, tokens, method="predict"))
    normalised = prediction.replace(logits=model.task.log_probabilities(prediction.logits))
    return jax.lax.with_sharding_constraint(normalised, replicated(mesh))  # For every host.


def run_model(model: Architecture, params: PyTree, encoded: Encoded, max_length: int) -> Prediction:
    """For one text or more, in their order, as NumPy arrays. The logits are log-probabilities."""
    mesh = jax.tree.leaves(params)[0].sharding.mesh
    batches = pack_by_length(encoded, max_length, mesh.size, model.encoder_spec.prediction_tokens)
    rows, pending = [], []
    for batch_rows, tokens in batches:
        rows.append(batch_rows)
        pending.append(_predict(model, mesh, params, put(tokens, split_along(mesh, 0))))
    # Padding rows have a negative index, so they sort first.
    order, parts = (
        np.argsort(np.concatenate(rows))[-len(encoded.lengths) :],
        jax.device_get(pending),
    )
    logits = np.concatenate([part.logits for part in parts], axis=1)
    return Prediction(logits[:, order], np.concatenate([part.features for part in parts])[order])
