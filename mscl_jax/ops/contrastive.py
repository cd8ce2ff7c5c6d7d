"""The supervised contrastive loss of Tan et al. 2022, against the batch and a memory queue."""

import chex
import jax
import jax.numpy as jnp

from mscl_jax.core.types import Array
from mscl_jax.ops.queue import Queue
from mscl_jax.ops.reductions import l2_normalize, masked_mean

# Finite, so that an anchor with nothing to contrast still has a finite gradient.
_EXCLUDED = -1e30


def supervised_contrastive_loss(
    features: Array,
    labels: Array,
    mask: Array,
    queue: Queue,
    *,
    temperature: float,
    detach_batch: bool | jax.Array = False,
    positives: Array | None = None,
    is_copy: Array | None = None,
) -> jax.Array:
    """Minus the log-probability of an anchor's positives, averaged over anchors that have one.

    Args:
        features: [batch, size]. Each row is an anchor, and is scaled to length 1.
        labels: [batch], or [batch, classes] of 1, 0 and -1 for unknown.
        mask: [batch], false for padding.
        queue: With the columns `features` and `labels`. Its size may be 0.
        temperature: What the cosine similarities are divided by.
        detach_batch: The batch gets gradient as anchors only, not as each other's contrasts.
        positives: [batch, batch + queue]. Only these pairs with the same label are positives.
        is_copy: The same shape. These pairs count no more than an anchor and itself.
    """
    chex.assert_shape(features, (None, queue.features.shape[1]))
    chex.assert_equal_shape_prefix([features, labels, mask], 1)

    anchors = l2_normalize(features)
    batch_side = jnp.where(detach_batch, jax.lax.stop_gradient(anchors), anchors)
    contrasts = jnp.concatenate([batch_side, l2_normalize(queue.features)])
    is_self = jnp.eye(len(anchors), len(contrasts), dtype=bool)
    if is_copy is not None:
        is_self |= is_copy
    is_contrast = jnp.concatenate([mask, queue.valid]) & ~is_self
    weights = is_contrast * _likeness(labels, jnp.concatenate([labels, queue.labels]))
    if positives is not None:
        weights *= positives

    # Accelerators round matrix products by default, and the temperature magnifies the error.
    similarity = jnp.matmul(anchors, contrasts.T, precision="highest") / temperature
    log_probability = jax.nn.log_softmax(jnp.where(is_contrast, similarity, _EXCLUDED))
    totals = weights.sum(axis=1)
    weighted = jnp.where(weights > 0, weights * log_probability, 0).sum(axis=1)
    return masked_mean(-weighted / jnp.where(totals > 0, totals, 1), mask & (totals > 0))


def _likeness(labels: Array, others: jax.Array) -> jax.Array:
    """1 for the same label. For sets, the share of either's labels that both have (Jaccard).

    A label that is unknown for one of the two, and so marked -1, counts for neither.
    """
    if labels.ndim == 1:
        return (labels[:, None] == others).astype(jnp.float32)

    def both(ours: Array, theirs: Array) -> jax.Array:
        return jnp.matmul(ours.astype(jnp.float32), theirs.T.astype(jnp.float32))

    shared = both(labels > 0, others > 0)
    one_only = both(labels > 0, others == 0) + both(labels == 0, others > 0)
    return shared / jnp.maximum(shared + one_only, 1)
