"""Cross-entropy on the class labels."""

import jax
import optax

from mscl_jax.objectives.base import Objective
from mscl_jax.ops.reductions import masked_mean
from mscl_jax.types import Array, Batch, Metrics, Outputs, PyTree


def row_losses(logits: jax.Array, targets: Array, weights: Array | None) -> jax.Array:
    losses = optax.softmax_cross_entropy_with_integer_labels(logits, targets)
    return losses if weights is None else losses * weights[targets]


def cross_entropy(
    logits: jax.Array, targets: Array, mask: Array, weights: Array | None = None
) -> tuple[jax.Array, Metrics]:
    """The mean loss and the accuracy, over the rows where `mask` holds."""
    accuracy = masked_mean(logits.argmax(axis=-1) == targets, mask)
    return masked_mean(row_losses(logits, targets, weights), mask), {"accuracy": accuracy}


class Risk(Objective):
    name = "cross_entropy"

    class_weights: Array | None = None

    def __call__(
        self, params: PyTree, state: PyTree, outputs: Outputs, batch: Batch, progress: jax.Array
    ) -> tuple[jax.Array, PyTree, Metrics]:
        loss, metrics = cross_entropy(outputs.logits, batch.labels, batch.mask, self.class_weights)
        return loss, state, metrics


class ExpertRisk(Risk):
    """The sum of the experts' cross-entropies, each over the rows that it trains on."""

    name = "experts"

    def __call__(
        self, params: PyTree, state: PyTree, outputs: Outputs, batch: Batch, progress: jax.Array
    ) -> tuple[jax.Array, PyTree, Metrics]:
        assert outputs.expert_logits is not None and outputs.expert_mask is not None
        each_expert = jax.vmap(cross_entropy, in_axes=(0, None, 0, None))
        losses, _ = each_expert(
            outputs.expert_logits,
            batch.labels,
            outputs.expert_mask & batch.mask,
            self.class_weights,
        )
        return losses.sum(), state, {}
