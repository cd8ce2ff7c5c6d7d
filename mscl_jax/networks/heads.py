"""Heads: from a text's vector to z, which the objectives see, and from z to the logits."""

from typing import Any, ClassVar, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp

from mscl_jax.core.registry import Registry
from mscl_jax.encoders.base import EncoderSource, EncoderSpec
from mscl_jax.encoders.cloze import with_gap
from mscl_jax.encoders.config import EncoderConfig
from mscl_jax.encoders.entailment import with_hypotheses
from mscl_jax.encoders.layers import NORM_EPSILON, Dropout
from mscl_jax.ops.activations import ACTIVATIONS
from mscl_jax.ops.reductions import l2_normalize

HEADS = Registry("head")


class Reading(NamedTuple):
    """All that may decide how an encoder reads a text."""

    encoder: EncoderConfig
    is_pair: bool
    template: str
    sentences: tuple[str, ...]
    entailment_layer: int = 0


class Head(nn.Module):
    """A subclass that sets `kind` is a value of `model.head`. docs/architecture.md has an example.

    Attributes:
        size: What `model.projection_size` is.
    """

    kind: ClassVar[str]
    is_linear: ClassVar[bool] = False  # With size 0, it is one dense layer.
    wording: ClassVar[str] = ""  # The config's section of words, if it can start from those alone.

    size: int
    encoder_spec: EncoderSpec

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        HEADS.add(cls)

    @nn.compact
    def __call__(self, vectors: jax.Array) -> jax.Array:
        # Every encoder's output passes here, so this is where its gradients can be read.
        return self.project(Dropout(self.encoder_spec.dropout)(self.perturb("encoded", vectors)))

    def project(self, vectors: jax.Array) -> jax.Array:
        """z: [batch, features]. It may make modules and parameters."""
        return vectors

    @staticmethod
    def classifier(classes: int) -> nn.Module:
        """A module from z to the logits."""
        # Small weights start the predictions near uniform, so early updates spare the encoder.
        return nn.Dense(classes, kernel_init=nn.initializers.normal(0.02))

    @staticmethod
    def squashed(features: jax.Array) -> jax.Array:
        """z as its classifier reads it, for an architecture that has another classifier."""
        return features

    @staticmethod
    def fitted_size(size: int, spec: EncoderSpec) -> int:
        return size

    @staticmethod
    def reading(source: EncoderSource, asked: Reading) -> EncoderSource:
        """The encoder as this head needs it."""
        return source.spec.for_pairs(source) if asked.is_pair else source

    @nn.nowrap
    def hub_obstacle(self, pooling: str, classes: int) -> str | None:
        """Why transformers' classifier cannot compute it, if it cannot."""
        return "transformers has no such head. Train with --config.model.head=huggingface"


class Paper(Head):
    """Dense, tanh and layer norm, as Tan et al. print it."""

    kind, is_linear = "paper", True

    def project(self, vectors: jax.Array) -> jax.Array:
        if not self.size:
            return vectors
        projected = nn.Dense(self.size, name="dense")(vectors)
        if activation := self.activation:
            return ACTIVATIONS[activation](projected)
        return nn.LayerNorm(NORM_EPSILON, name="norm")(nn.tanh(projected))

    @property
    def activation(self) -> str:
        """What takes the place of tanh and the norm, if anything does."""
        return ""

    @nn.nowrap
    def hub_obstacle(self, pooling: str, classes: int) -> str | None:
        theirs = self.encoder_spec.hub_classifier
        return theirs.obstacle(pooling, self.size, not self.activation, classes)


class HuggingFace(Paper):
    """As in transformers' classifier for that encoder, and so no wider than it."""

    kind = "huggingface"

    @property
    def activation(self) -> str:
        return self.encoder_spec.hub_classifier.activation

    @staticmethod
    def fitted_size(size: int, spec: EncoderSpec) -> int:
        return spec.hub_classifier.widest(size)


class Released(Head):
    """As in Tan et al.'s code: z has length 1, and the classifier reads tanh(z)."""

    kind = "released"

    def project(self, vectors: jax.Array) -> jax.Array:
        projected = nn.tanh(vectors)
        if self.size:
            projected = nn.Dense(self.size, kernel_init=_small_uniform, name="dense")(projected)
        return l2_normalize(projected)

    @staticmethod
    def classifier(classes: int) -> nn.Module:
        return _AfterTanh(classes, kernel_init=_small_uniform)

    @staticmethod
    def squashed(features: jax.Array) -> jax.Array:
        return nn.tanh(features)


class _Pretrained(Head):
    is_linear = True

    def project(self, vectors: jax.Array) -> jax.Array:
        if not self.size:
            return vectors
        # This adds nothing at first, so the words' scores start as the checkpoint's own.
        back = nn.Dense(vectors.shape[-1], kernel_init=nn.initializers.zeros, name="back")
        return vectors + back(nn.tanh(nn.Dense(self.size, name="dense")(vectors)))


class Cloze(_Pretrained):
    """The encoder's own scores for words that would fill a gap."""

    kind = wording = "cloze"

    @staticmethod
    def reading(source: EncoderSource, asked: Reading) -> EncoderSource:
        return with_gap(source, asked.encoder, asked.template)


class Entailment(_Pretrained):
    """The encoder's own odds that a text implies each label's description."""

    kind = wording = "entailment"

    @staticmethod
    def reading(source: EncoderSource, asked: Reading) -> EncoderSource:
        return with_hypotheses(
            source, asked.encoder, asked.sentences, asked.is_pair, asked.entailment_layer
        )


class _AfterTanh(nn.Dense):
    def __call__(self, inputs: jax.Array) -> jax.Array:
        return super().__call__(nn.tanh(inputs))


def _small_uniform(key: jax.Array, shape: Any, dtype: Any = jnp.float32) -> jax.Array:
    return jax.random.uniform(key, shape, dtype, -0.02, 0.02)
