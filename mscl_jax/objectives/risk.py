"""Cross-entropy on the class labels."""

import jax
from flax import struct

from mscl_jax.core.types import Array, Batch, Metrics, Outputs, PyTree
from mscl_jax.networks.tasks.base import Task
from mscl_jax.networks.tasks.single_label import SingleLabel
from mscl_jax.objectives.base import Objective
from mscl_jax.ops.reductions import masked_mean


def cross_entropy(
    logits: jax.Array,
    targets: Array,
    mask: Array,
    weights: Array | None = None,
    task: type[Task] = SingleLabel,
    row_weights: Array | None = None,
) -> tuple[jax.Array, Metrics]:
    """The mean loss and the accuracy, over the rows where `mask` holds."""
    truth = task.guess(targets - 0.5) if targets.ndim > 1 else targets  # They may be a teacher's.
    is_right = task.guess(logits) == truth
    if task.is_multi_label:
        is_right = (is_right | (targets < 0)).all(axis=1)
    accuracy = masked_mean(is_right, mask)
    losses = _weighted(task.row_losses(logits, targets, weights), row_weights)
    return masked_mean(losses, mask), {"accuracy": accuracy}


def _weighted(losses: jax.Array, row_weights: Array | None) -> jax.Array:
    return losses if row_weights is None else losses * row_weights


class Risk(Objective):
    name = "cross_entropy"

    class_weights: Array | None = None
    task: type[Task] = struct.field(pytree_node=False, default=SingleLabel)

    def row_losses(self, logits: jax.Array, batch: Batch) -> jax.Array:
        losses = self.task.row_losses(logits, batch.labels, self.class_weights)
        return _weighted(losses, batch.weights)

    def mean_loss(self, logits: jax.Array, batch: Batch, mask: Array) -> tuple[jax.Array, Metrics]:
        weights = self.class_weights
        return cross_entropy(logits, batch.labels, mask, weights, self.task, batch.weights)

    def __call__(
        self, params: PyTree, state: PyTree, outputs: Outputs, batch: Batch, progress: jax.Array
    ) -> tuple[jax.Array, PyTree, Metrics]:
        loss, metrics = self.mean_loss(outputs.logits, batch, batch.mask)
        return loss, state, metrics


class ExpertRisk(Risk):
    """The sum of the experts' cross-entropies, each over the rows that it trains on."""

    name = "experts"

    def __call__(
        self, params: PyTree, state: PyTree, outputs: Outputs, batch: Batch, progress: jax.Array
    ) -> tuple[jax.Array, PyTree, Metrics]:
        assert outputs.expert_logits is not None and outputs.expert_mask is not None
        each_expert = jax.vmap(self.mean_loss, in_axes=(0, None, 0))
        losses, _ = each_expert(outputs.expert_logits, batch, outputs.expert_mask & batch.mask)
        return losses.sum(), state, {}
