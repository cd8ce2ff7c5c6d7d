"""Losses on unlabelled rows, for the stages in `adaptation/`."""

import jax
import jax.numpy as jnp
import optax
from flax import struct

from mscl_jax.core.task_spec import TaskSpec
from mscl_jax.core.types import Array, Batch, Metrics, Outputs, PyTree, Unlabelled
from mscl_jax.networks.tasks.single_label import SingleLabel
from mscl_jax.objectives.base import Objective
from mscl_jax.objectives.centre import Centre
from mscl_jax.objectives.domain_head import Adversary, linear_head
from mscl_jax.ops.reductions import l2_normalize, masked_mean


def _unlabelled(batch: Batch) -> Unlabelled:
    assert batch.unlabelled is not None
    return batch.unlabelled


def _has_soft_label(batch: Batch) -> Array:
    rows = _unlabelled(batch)
    return rows.mask & rows.soft_labels.any(axis=-1)


class SoftLabelRisk(Objective):
    """Cross-entropy against another model's answers: self-training, or distillation."""

    name = "soft_labels"

    temperature: float = 1.0

    def __call__(
        self, params: PyTree, state: PyTree, outputs: Outputs, batch: Batch, progress: jax.Array
    ) -> tuple[jax.Array, PyTree, Metrics]:
        targets, mask = _unlabelled(batch).soft_labels, _has_soft_label(batch)
        losses = optax.softmax_cross_entropy(outputs.logits / self.temperature, targets)
        agreement = masked_mean(
            SingleLabel.guess(outputs.logits) == SingleLabel.guess(targets), mask
        )
        # The square keeps the gradient's size the same at any temperature.
        return self.temperature**2 * masked_mean(losses, mask), state, {"agreement": agreement}


class PseudoLabelCentre(Centre):
    """The intra-class loss, over labelled and pseudo-labelled rows together."""

    name = "pseudo_label_centre"

    def __call__(
        self, params: PyTree, state: PyTree, outputs: Outputs, batch: Batch, progress: jax.Array
    ) -> tuple[jax.Array, jax.Array, Metrics]:
        guesses = SingleLabel.guess(_unlabelled(batch).soft_labels)
        labels = jnp.where(batch.mask, batch.labels, guesses)
        both = batch.replace(labels=labels, mask=batch.mask | _has_soft_label(batch))
        return super().__call__(params, state, outputs, both, progress)


class FeatureDistillation(Objective):
    """A map of z should lie nearer to its own text's pretrained features than to other texts'."""

    name = "feature_distillation"

    size: int = struct.field(pytree_node=False, default=1)  # Of the pretrained features.

    def init(self, key: jax.Array, task: TaskSpec, outputs: Outputs) -> tuple[PyTree, None]:
        return linear_head(key, outputs.features.shape[1], self.size), None

    def __call__(
        self, params: PyTree, state: PyTree, outputs: Outputs, batch: Batch, progress: jax.Array
    ) -> tuple[jax.Array, PyTree, Metrics]:
        rows = _unlabelled(batch)
        assert rows.features is not None
        mapped = jnp.tanh(outputs.features) @ params["kernel"] + params["bias"]
        cosines = l2_normalize(mapped) @ l2_normalize(rows.features).T
        is_pair = rows.mask[:, None] & rows.mask & ~jnp.eye(len(cosines), dtype=bool)
        return masked_mean(cosines - jnp.diag(cosines)[:, None], is_pair), state, {}


class PoolAdversary(Adversary):
    """An adversary with a class for each source domain and for each pool of unlabelled texts."""

    name = "pool_adversary"

    pools: int = struct.field(pytree_node=False, default=1)

    def init(self, key: jax.Array, task: TaskSpec, outputs: Outputs) -> tuple[PyTree, None]:
        return linear_head(key, outputs.features.shape[1], self.pools + len(task.domains)), None

    def __call__(
        self, params: PyTree, state: PyTree, outputs: Outputs, batch: Batch, progress: jax.Array
    ) -> tuple[jax.Array, PyTree, Metrics]:
        domains = jnp.where(batch.mask, self.pools + batch.domains, _unlabelled(batch).pools)
        everything = batch.replace(domains=domains, mask=batch.is_real)
        return super().__call__(params, state, outputs, everything, progress)
