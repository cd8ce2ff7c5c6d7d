"""What stands in for an encoder whose vectors have been read by other means."""

import dataclasses
from typing import Any, Self

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from mscl_jax.core.types import PyTree, Vectors
from mscl_jax.encoders.base import EncoderSpec
from mscl_jax.encoders.hub_classifiers import HubClassifier


@dataclasses.dataclass(frozen=True)
class Passing(EncoderSpec):
    """Its module has no weights, and takes `Vectors`."""

    size: int
    classifier: HubClassifier

    @classmethod
    def of(cls, spec: EncoderSpec, size: int) -> Self:
        return cls(size, spec.hub_classifier, dropout=spec.dropout, compute=spec.compute)

    @property
    def hub_classifier(self) -> HubClassifier:
        return self.classifier

    def placeholder(self) -> Vectors:
        return Vectors(np.zeros((1, 1, self.size), np.float32))

    def build(self, **module_options: Any) -> nn.Module:
        return _Rows(**module_options)

    def encode_routed(self, stacked: PyTree, tokens: Any, *_: Any) -> jax.Array:
        return jax.lax.collapse(tokens.values, 0, 2)


class _Rows(nn.Module):
    def __call__(self, vectors: Vectors) -> jax.Array:
        return jax.lax.collapse(jnp.asarray(vectors.values), 0, 2)
