"""The values that pass between data, architectures and objectives."""

from typing import Any

import jax
import numpy as np
from flax import struct

Array = jax.Array | np.ndarray
PyTree = Any
Metrics = dict[str, jax.Array]


class Tokens(struct.PyTreeNode):
    """Texts laid end to end, in one packed buffer for each device.

    Row `r` of shard `s` is text `s * rows + r` of the batch. A row of length 0 holds no tokens.
    """

    ids: Array  # [shards, capacity]
    lengths: Array  # [shards, rows]
    width: int = struct.field(pytree_node=False)  # No text is longer than this.
    # If set, nothing is packed, and a shard is one padded row: [texts, windows, width].
    mask: Array | None = None
    states: Array | None = None  # [shards, capacity, features]: what frozen layers made of each

    @classmethod
    def placeholder(cls) -> "Tokens":
        """One text of one token: enough to initialise a model."""
        return cls(np.zeros((1, 1), np.int32), np.ones((1, 1), np.int32), width=1)

    @classmethod
    def of_padded(cls, ids: Array, mask: Array) -> "Tokens":
        """From [batch, width] arrays that are padded on the right, or [batch, windows, width]."""
        width, lengths = ids.shape[-1], mask.sum(axis=-1).reshape(-1, 1)
        return cls(ids.reshape(-1, width), lengths, width, mask.reshape(ids.shape[0], -1, width))

    @property
    def is_padded(self) -> bool:
        return self.mask is not None


class Vectors(struct.PyTreeNode):
    """A frozen encoder's vectors, which take the place of `Tokens`, in the same order."""

    values: Array  # [shards, rows, features]


class Unlabelled(struct.PyTreeNode):
    """What an adaptation stage knows of the rows where `mask` holds, which have no true label."""

    mask: Array  # [batch]
    pools: Array  # [batch]: which set of texts each came from
    soft_labels: Array  # [batch, classes]: a model's guess, or zeros
    features: Array | None = None  # [batch, hidden], by the encoder before any training


class Batch(struct.PyTreeNode):
    """One global microbatch. Rows where `mask` is false have no label; most are just padding."""

    tokens: Any  # `Tokens`, or `Vectors`
    labels: Array  # [batch], or [batch, classes] where a text has several
    domains: Array  # [batch]
    mask: Array  # [batch]
    origins: Array | None = None  # [batch, 2]: each row's step, and its place in that update
    unlabelled: Unlabelled | None = None
    text_ids: Array | None = None  # [batch]: equal for rows that are the same text
    weights: Array | None = None  # [batch]: of each row's cross-entropy, with a mean near 1

    @property
    def is_real(self) -> Array:
        return self.mask if self.unlabelled is None else self.mask | self.unlabelled.mask


class Outputs(struct.PyTreeNode):
    """What an architecture computes for a training batch."""

    logits: jax.Array  # [batch, classes]
    features: jax.Array  # [batch, features]: the papers' z, or the shared vector
    private: jax.Array | None = None  # [batch, features], in shared/private models
    expert_logits: jax.Array | None = None  # [experts, batch, classes], in a mixture of experts
    expert_mask: jax.Array | None = None  # [experts, batch]: the rows that each expert trains on
    gate_logits: jax.Array | None = None  # [gates, batch, experts], where gates mix experts
    averaged_features: jax.Array | None = None  # [batch, features], by a momentum encoder


class Prediction(struct.PyTreeNode):
    """What an architecture computes for texts of an unknown domain."""

    logits: Array  # [candidates, batch, classes]: one candidate, or one for each source domain
    features: Array  # [batch, features]
