"""Readouts: how a transformer's token states become one vector for each text."""

import dataclasses
import functools
from typing import Any, ClassVar, Self

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from mscl_jax.core.registry import Registry
from mscl_jax.core.types import Tokens
from mscl_jax.encoders.checkpoint_files import read_weights
from mscl_jax.encoders.compute import Compute
from mscl_jax.encoders.config import Checkpoint
from mscl_jax.encoders.layers import layer_norm, packed_dense
from mscl_jax.encoders.sentence_models import DenseModule
from mscl_jax.ops.activations import ACTIVATIONS
from mscl_jax.ops.packing import Layout

READOUTS = Registry("readout")
# Where their weights are.
WORD_HEAD, SENTENCE_HEAD, POOLER = SCOPES = "word_head", "sentence_head", "pooler"
_LEAST_SQUARED_NORM = 1e-24  # Of a vector that is scaled to length 1, as in PyTorch.


@dataclasses.dataclass(frozen=True)
class Readout:
    kind: ClassVar[str]  # Its name in a saved model.

    def __init_subclass__(cls) -> None:
        READOUTS.add(cls)

    def __call__(self, backbone: Any, tokens: Tokens) -> jax.Array:
        """[shards, rows, features]. Modules that it makes belong to the `Transformer` given."""
        raise NotImplementedError

    def size(self, hidden_size: int) -> int:
        return hidden_size

    @property
    def readings(self) -> int:
        return 1

    @property
    def added_ids(self) -> tuple[int, ...]:
        return ()

    @property
    def hub_pooling(self) -> str:
        """As transformers' classifiers call it, or nothing if they cannot read a text so."""
        return ""

    def renumbered(self, ids: np.ndarray) -> Self:
        """For a table that holds only those token ids."""
        return self

    def averaging(self) -> "Readout":
        return self

    def stored_weights(self, checkpoint: Checkpoint) -> dict[str, np.ndarray]:
        """Those that the checkpoint keeps apart from the backbone's."""
        return {}

    def checkpoint_name(self, spec: Any, module: str) -> str:
        raise NotImplementedError


@dataclasses.dataclass(frozen=True)
class Pooled(Readout):
    """Followed by what a sentence-transformers model does next, but for a last normalization."""

    skipped: int = 0  # So many tokens at a text's start are its prefix.
    dense_modules: tuple[DenseModule, ...] = ()
    kept_features: int | None = None

    def __post_init__(self) -> None:
        modules = tuple(DenseModule(*stored) for stored in self.dense_modules)  # JSON has lists.
        object.__setattr__(self, "dense_modules", modules)

    def __call__(self, backbone: Any, tokens: Tokens) -> jax.Array:
        head = _SentenceHead(self.dense_modules, backbone.spec.compute, name=SENTENCE_HEAD)
        return head(self.pool(backbone, tokens, Layout.of(tokens)))[..., : self.kept_features]

    def pool(self, backbone: Any, tokens: Tokens, layout: Layout) -> jax.Array:
        raise NotImplementedError

    def size(self, hidden_size: int) -> int:
        size = self.dense_modules[-1].size if self.dense_modules else hidden_size
        return min(size, self.kept_features or size)

    @property
    def hub_pooling(self) -> str:
        return "" if self.skipped or self.dense_modules or self.kept_features else self.kind

    def averaging(self) -> Readout:
        return Mean(**vars(self))

    def stored_weights(self, checkpoint: Checkpoint) -> dict[str, np.ndarray]:
        return {
            f"{module.folder}/{key}": value
            for module in self.dense_modules
            for key, value in read_weights(checkpoint, folder=module.folder).items()
        }

    def checkpoint_name(self, spec: Any, module: str) -> str:
        part, index = module.split("_")
        return f"{self.dense_modules[int(index)].folder}/{part}"


class FirstToken(Pooled):
    kind = "first"

    def pool(self, backbone: Any, tokens: Tokens, layout: Layout) -> jax.Array:
        if not self.skipped:
            return backbone.hidden_states(tokens, first_token_only=True)
        firsts = jnp.where(tokens.lengths > self.skipped, self.skipped, 0)
        return layout.at(backbone.hidden_states(tokens), firsts)


class Mean(Pooled):
    kind = "mean"

    def pool(self, backbone: Any, tokens: Tokens, layout: Layout) -> jax.Array:
        return mean_state(backbone.hidden_states(tokens), tokens, layout, self.skipped)


def mean_state(packed: jax.Array, tokens: Tokens, layout: Layout, skipped: int = 0) -> jax.Array:
    is_read = layout.is_token & (jnp.arange(tokens.width) >= skipped)
    sums = (layout.to_rows(packed) * is_read[..., None]).sum(axis=2)
    return sums / jnp.maximum(tokens.lengths - skipped, 1)[..., None]


@dataclasses.dataclass(frozen=True)
class Gap(Readout):
    """The state of a cloze's gap, through all of the masked-word head but its last layer."""

    kind = "gap"

    mask_id: int

    def __call__(self, backbone: Any, tokens: Tokens) -> jax.Array:
        layout = Layout.of(tokens)
        gaps = layout.to_rows(jnp.asarray(tokens.ids) == self.mask_id).argmax(axis=-1)
        states = layout.at(backbone.hidden_states(tokens), gaps)
        return StoredHead(backbone.spec, backbone.spec.word_head, name=WORD_HEAD)(states)

    def renumbered(self, ids: np.ndarray) -> Self:
        return dataclasses.replace(self, mask_id=int(ids.searchsorted(self.mask_id)))

    def checkpoint_name(self, spec: Any, module: str) -> str:
        return getattr(spec.word_head, module)


class StoredHead(nn.Module):
    """One of a checkpoint's heads, but for its last layer."""

    spec: Any
    head: Any

    @nn.compact
    def __call__(self, hidden: jax.Array) -> jax.Array:
        spec, head = self.spec, self.head
        hidden = packed_dense(spec.compute, spec.hidden_size, "dense", hidden, head.dense_has_bias)
        hidden = ACTIVATIONS[head.activation or spec.activation](hidden)
        if not head.norm:
            return hidden.astype(jnp.float32)
        return layer_norm(spec, "norm", head.norm_has_bias)(hidden)


class _SentenceHead(nn.Module):
    modules: tuple[DenseModule, ...]
    compute: Compute

    @nn.compact
    def __call__(self, vectors: jax.Array) -> jax.Array:
        for index, module in enumerate(map(DenseModule._make, self.modules)):
            if module.normalizes_input:
                squares = jnp.square(vectors).sum(axis=-1, keepdims=True)
                vectors *= jax.lax.rsqrt(jnp.maximum(squares, _LEAST_SQUARED_NORM))
            dense = functools.partial(packed_dense, self.compute, module.size, inputs=vectors)
            outputs = dense(f"linear_{index}", use_bias=module.has_bias).astype(vectors.dtype)
            outputs = ACTIVATIONS[module.activation](outputs)
            if module.adds_input:
                is_resized = module.size != vectors.shape[-1]
                outputs += dense(f"residual_{index}", use_bias=False) if is_resized else vectors
            vectors = outputs
        return vectors
