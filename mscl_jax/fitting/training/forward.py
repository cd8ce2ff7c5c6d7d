"""The model's training pass over a microbatch, whole or in chunks (gradient caching)."""

from typing import cast

import jax

from mscl_jax.core.types import Batch, Outputs, PyTree
from mscl_jax.fitting.training.learner import Learner

_BATCH_AXES = Outputs(0, 0, 0, expert_logits=1, expert_mask=1, gate_logits=1)  # type: ignore[arg-type]


def forward(
    learner: Learner, params: PyTree, batch: Batch, key: jax.Array, offsets: PyTree = None
) -> Outputs:
    """`offsets` are added to the encoders' outputs, so that a gradient can be taken there."""
    if learner.is_probing:
        params = jax.tree.map(
            lambda values, depth: jax.lax.stop_gradient(values) if depth else values,
            params,
            learner.model.depths(params),
        )

    def apply(inputs: PyTree) -> Outputs:
        (tokens, domains, offsets), key = inputs
        variables = {"params": params} | ({"perturbations": offsets} if offsets else {})
        outputs = learner.model.apply(variables, tokens, domains, rngs={"dropout": key})
        return cast(Outputs, outputs)

    chunks, inputs = learner.chunks, (batch.tokens, batch.domains, offsets)
    if chunks == 1:
        return apply((inputs, key))

    # A device's rows lie chunk after chunk, so every chunk keeps every device at work.
    devices = len(jax.tree.leaves(batch.tokens)[0]) // chunks

    def split(values: jax.Array) -> jax.Array:
        by_chunk = values.reshape(devices, chunks, -1, *values.shape[1:]).swapaxes(0, 1)
        return jax.lax.collapse(by_chunk, 1, 3)

    def join(axis: int, values: jax.Array | None) -> jax.Array | None:
        if values is None:
            return None
        rows = values.swapaxes(1, axis + 1)
        by_device = rows.reshape(chunks, devices, -1, *rows.shape[2:]).swapaxes(0, 1)
        return jax.lax.collapse(by_device, 0, 3).swapaxes(0, axis)

    # Differentiating this is gradient caching (Gao et al. 2021): the forward pass keeps only the
    # outputs, and the backward pass repeats one chunk at a time, under the same dropout key.
    outputs = jax.lax.map(
        jax.checkpoint(apply, prevent_cse=False),
        (jax.tree.map(split, inputs), jax.random.split(key, chunks)),
    )
    return jax.tree.map(join, _BATCH_AXES, outputs)
