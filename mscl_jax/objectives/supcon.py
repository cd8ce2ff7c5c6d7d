"""Supervised contrastive learning, with or without a memory queue."""

import dataclasses
import enum
import logging
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from mscl_jax.core import roles
from mscl_jax.core.errors import require
from mscl_jax.core.roles import Trait
from mscl_jax.core.task_spec import TaskSpec
from mscl_jax.core.types import Batch, Metrics, Outputs, PyTree
from mscl_jax.objectives.base import Objective
from mscl_jax.ops.contrastive import supervised_contrastive_loss
from mscl_jax.ops.queue import IdentifiedQueue, Queue, empty_queue, enqueue
from mscl_jax.ops.reductions import l2_normalize, masked_mean


class DetachBatch(enum.StrEnum):
    """When the batch carries no gradient on the contrast side."""

    WITH_MEMORY = enum.auto()  # Once the queue holds anything, as in the authors' code.
    ALWAYS = enum.auto()
    NEVER = enum.auto()


@dataclasses.dataclass(slots=True)
class SclConfig:
    # M, in examples. The method `scl` has no memory and ignores it.
    memory_size: int = roles.model(128)
    temperature: float = roles.tuning(0.2, within=roles.POSITIVE)
    weight: float = roles.tuning(1.0)
    detach_batch: DetachBatch = roles.model(DetachBatch.WITH_MEMORY, Trait.VARIANT)
    # Multiplies the loss by tau, as the authors' code does.
    scale_by_temperature: bool = roles.model(True, Trait.VARIANT)
    # Above 0, a moving average of the model fills the queue, as in MoCo.
    momentum: float = roles.model(0.0, Trait.VARIANT, within=roles.BELOW_ONE)
    # The share of the run before the queue starts to fill.
    memory_warmup: float = roles.model(0.0, Trait.VARIANT, within=roles.BELOW_ONE)
    # A text is never contrasted with another copy of itself. In Tan et al.'s code, it is.
    mask_copies: bool = roles.model(True, Trait.VARIANT)
    # At each validation, encodes the queue's texts again.
    track_drift: bool = roles.execution(False, Trait.FREE)


class SupCon(Objective):
    name = "contrastive"

    temperature: float = 0.2
    memory_size: int = struct.field(pytree_node=False, default=0)
    detach_batch: DetachBatch = struct.field(pytree_node=False, default=DetachBatch.WITH_MEMORY)
    scale_by_temperature: bool = struct.field(pytree_node=False, default=True)
    momentum: float = struct.field(pytree_node=False, default=0.0)
    memory_warmup: float = 0.0
    mask_copies: bool = struct.field(pytree_node=False, default=False)
    track_drift: bool = struct.field(pytree_node=False, default=False)

    @classmethod
    def of(cls, config: SclConfig) -> "SupCon":
        return cls(**{field.name: getattr(config, field.name) for field in dataclasses.fields(cls)})

    @property
    def averaging_momentum(self) -> float:
        return self.momentum if self.memory_size else 0.0

    def check(self, task: TaskSpec, batch_size: int) -> None:
        require(
            batch_size + self.memory_size >= 3,
            "The contrastive loss is always 0 unless an anchor has two texts to tell apart, and "
            "accumulation adds none. Raise train.batch_size, or use scl_memory with more memory.",
        )

    def warn_about_data(self, train_size: int) -> None:
        if self.memory_size >= train_size and not self.mask_copies:
            logging.getLogger(__name__).warning(
                "The queue holds %d texts and the training set has %d, so each text meets copies "
                "of itself as positives. Set scl.mask_copies=True, or lower scl.memory_size.",
                self.memory_size, train_size,
            )  # fmt: skip

    def validation_metrics(
        self, state: PyTree, encode_again: Callable[[np.ndarray], np.ndarray]
    ) -> dict[str, float]:
        """Mean cosine distances from the same texts now. The newest rows' is dropout's floor."""
        if not self.track_drift or state is None or not state.valid.any():
            return {}
        queue = jax.device_get(state)
        origins, stored = queue.origins[queue.valid], queue.features[queue.valid]
        drift = 1 - np.asarray(l2_normalize(encode_again(origins)) * l2_normalize(stored)).sum(1)
        is_newest = origins[:, 0] == origins[:, 0].max()
        return {"queue_drift": float(drift.mean()), "newest_drift": float(drift[is_newest].mean())}

    def init(self, key: jax.Array, task: TaskSpec, outputs: Outputs) -> tuple[None, Queue | None]:
        # Orbax cannot store empty arrays, so no memory means no state.
        size, feature_size = self.memory_size, outputs.features.shape[1]
        label_shape = (len(task.labels),) * task.is_multi_label
        return None, empty_queue(
            size, feature_size, self.mask_copies, label_shape
        ) if size else None

    def __call__(
        self, params: PyTree, state: PyTree, outputs: Outputs, batch: Batch, progress: jax.Array
    ) -> tuple[jax.Array, Queue | None, Metrics]:
        features = outputs.features
        queue = state
        if state is None:
            queue = empty_queue(0, features.shape[1], self.mask_copies, batch.labels.shape[1:])
        detach = {
            DetachBatch.WITH_MEMORY: queue.valid.any(),
            DetachBatch.ALWAYS: True,
            DetachBatch.NEVER: False,
        }[self.detach_batch]
        contrast_size, is_copy = batch.mask.sum() - 1 + queue.valid.sum(), None
        if isinstance(queue, IdentifiedQueue):
            assert batch.text_ids is not None
            is_copy = batch.text_ids[:, None] == jnp.concatenate([batch.text_ids, queue.text_ids])
            others = jnp.concatenate([batch.mask, queue.valid]) & ~is_copy
            contrast_size = masked_mean(others.sum(axis=1), batch.mask)
        loss = supervised_contrastive_loss(
            features, batch.labels, batch.mask, queue,
            temperature=self.temperature, detach_batch=detach, is_copy=is_copy,
        )  # fmt: skip
        if self.scale_by_temperature:
            loss *= self.temperature
        metrics = {"contrast_size": contrast_size}
        if state is None:
            return loss, None, metrics

        if batch.origins is not None:
            metrics["queue_age"] = masked_mean(
                batch.origins[0, 0] - queue.origins[:, 0], queue.valid
            )
        stored = features if outputs.averaged_features is None else outputs.averaged_features
        is_stored = batch.mask & (progress >= self.memory_warmup)
        queue = enqueue(queue, stored, batch.labels, is_stored, batch.origins, batch.text_ids)
        return loss, queue, metrics
