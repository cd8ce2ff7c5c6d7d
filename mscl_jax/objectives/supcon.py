"""Supervised contrastive learning, with or without a memory queue."""

import dataclasses
import enum
import logging
from collections.abc import Callable
from typing import Any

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
from mscl_jax.ops.queue import Queue, empty_queue, enqueue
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
    # Only texts of the same class from another domain are positives.
    across_domains: bool = roles.model(False, Trait.VARIANT)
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
    across_domains: bool = struct.field(pytree_node=False, default=False)
    track_drift: bool = struct.field(pytree_node=False, default=False)

    @classmethod
    def of(cls, config: SclConfig) -> "SupCon":
        return cls(**{field.name: getattr(config, field.name) for field in dataclasses.fields(cls)})

    @property
    def averaging_momentum(self) -> float:
        return self.momentum if self.memory_size else 0.0

    def check(self, task: TaskSpec, batch_size: int) -> None:
        if self.across_domains:
            task.require_several_domains("scl.across_domains")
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
        label_shape = (len(task.labels),) * task.is_multi_label
        return None, self._empty(outputs, label_shape) if self.memory_size else None

    def _empty(self, outputs: Outputs, label_shape: tuple[int, ...]) -> Queue:
        rows: dict[str, Any] = {"origins": jnp.zeros(2, jnp.int32)}
        rows |= {"text_ids": 0} if self.mask_copies else {}
        rows |= {"domains": 0} if self.across_domains else {}
        features, labels = jnp.zeros(outputs.features.shape[1]), jnp.zeros(label_shape, jnp.int32)
        return empty_queue(self.memory_size, features=features, labels=labels, **rows)

    def __call__(
        self, params: PyTree, state: PyTree, outputs: Outputs, batch: Batch, progress: jax.Array
    ) -> tuple[jax.Array, Queue | None, Metrics]:
        features = outputs.features
        queue = self._empty(outputs, batch.labels.shape[1:]) if state is None else state
        detach = {
            DetachBatch.WITH_MEMORY: queue.valid.any(),
            DetachBatch.ALWAYS: True,
            DetachBatch.NEVER: False,
        }[self.detach_batch]
        contrast_size, is_copy = batch.mask.sum() - 1 + queue.valid.sum(), None
        if self.mask_copies:
            assert batch.text_ids is not None
            is_copy = batch.text_ids[:, None] == jnp.concatenate([batch.text_ids, queue.text_ids])
            others = jnp.concatenate([batch.mask, queue.valid]) & ~is_copy
            contrast_size = masked_mean(others.sum(axis=1), batch.mask)
        positives = None
        if self.across_domains:
            positives = batch.domains[:, None] != jnp.concatenate([batch.domains, queue.domains])
        loss = supervised_contrastive_loss(
            features, batch.labels, batch.mask, queue,
            temperature=self.temperature, detach_batch=detach, positives=positives, is_copy=is_copy,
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
        origins = jnp.zeros((len(stored), 2)) if batch.origins is None else batch.origins
        rows = vars(batch) | {"features": stored, "origins": origins}
        return (
            loss,
            enqueue(queue, is_stored, **{n: rows[n] for n in vars(queue) if n in rows}),
            metrics,
        )
