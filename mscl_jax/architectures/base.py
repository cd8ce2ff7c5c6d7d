"""What the architectures share: their interface, and the projection to z."""

import dataclasses
from collections.abc import Callable
from typing import Any, ClassVar, Self, cast

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax import traverse_util

from mscl_jax.architectures.config import Head, ModelConfig
from mscl_jax.encoders.base import EncoderSpec
from mscl_jax.encoders.compute import Compute
from mscl_jax.encoders.layers import NORM_EPSILON, Dropout
from mscl_jax.ops.reductions import l2_normalize
from mscl_jax.tasks.base import Task
from mscl_jax.types import Array, Outputs, Prediction, PyTree, Tokens


class Architecture(nn.Module):
    kind: ClassVar[str]  # Its name in a model bundle.
    has_encoder_per_domain: ClassVar[bool] = False
    has_parts_per_domain: ClassVar[bool] = False  # Encoders, or anything smaller.
    has_candidates: ClassVar[bool] = False  # It predicts once for each source domain.

    encoder_spec: EncoderSpec
    task: Task
    config: ModelConfig

    def __call__(self, tokens: Tokens, domains: Array) -> Outputs:
        """The training pass, which may use each text's source domain."""
        raise NotImplementedError

    def predict(self, tokens: Tokens) -> Prediction:
        """The pass for texts of any domain."""
        raise NotImplementedError

    @nn.nowrap
    def place_encoder_params(self, encoder_params: PyTree) -> PyTree:
        """The part of this model's parameters that starts as `encoder_params`."""
        raise NotImplementedError

    @nn.nowrap
    def place_classifier(self, dense: PyTree) -> PyTree:
        """The part of its parameters with which it starts as that dense layer on one encoder."""
        return {"classifier": dense}

    @nn.nowrap
    def computing(self, compute: Compute) -> Self:
        """The same function, computed in another way."""
        return self.clone(encoder_spec=dataclasses.replace(self.encoder_spec, compute=compute))

    @nn.nowrap
    def depths(self, params: PyTree) -> PyTree:
        """For each parameter, how many layers below the head it lies: 0 outside the encoders."""
        encoders = self.place_encoder_params({}).keys()

        def depth(path: Any, _: Array) -> int:
            return self.encoder_spec.depth(path) if path[0] in encoders else 0

        return traverse_util.path_aware_map(depth, params)

    @nn.nowrap
    def roundable(self, params: PyTree) -> PyTree:
        """For each parameter, whether an 8-bit export may round it. No head's may."""
        return traverse_util.path_aware_map(
            lambda path, depth: depth > 0 and self.encoder_spec.is_roundable(cast(Any, path)),
            self.depths(params),
        )

    @nn.nowrap
    def make_projection(self) -> "Projection":
        spec, config = self.encoder_spec, self.config
        return Projection(config.projection_size, spec.dropout, config.head, spec.hub_activation)

    @nn.nowrap
    def make_classifier(self) -> nn.Dense:
        classes = len(self.task.labels)
        if self.config.head == Head.RELEASED:
            return _ReleasedClassifier(classes, kernel_init=_small_uniform)
        # Small weights start the predictions near uniform, so early updates spare the encoder.
        return nn.Dense(classes, kernel_init=nn.initializers.normal(0.02))


class Projection(nn.Module):
    """Tan et al.'s f, from the encoder's vector to z. With size 0 it has no weights."""

    size: int
    dropout: float
    head: Head
    hub_activation: Callable[[jax.Array], jax.Array] | None

    @nn.compact
    def __call__(self, encoded: jax.Array) -> jax.Array:
        # Every encoder's output passes here, so this is where its gradients can be read.
        encoded = Dropout(self.dropout)(self.perturb("encoded", encoded))
        if self.head == Head.RELEASED:
            squashed = nn.tanh(encoded)
            if self.size:
                squashed = nn.Dense(self.size, kernel_init=_small_uniform, name="dense")(squashed)
            return l2_normalize(squashed)
        if self.size == 0:
            return encoded
        projected = nn.Dense(self.size, name="dense")(encoded)
        if self.head == Head.CLOZE:
            # This adds nothing at first, so the words' scores start as the checkpoint's own.
            back = nn.Dense(encoded.shape[-1], kernel_init=nn.initializers.zeros, name="back")
            return encoded + back(nn.tanh(projected))
        if self.head == Head.HUGGINGFACE and self.hub_activation:
            return self.hub_activation(projected)
        return nn.LayerNorm(NORM_EPSILON, name="norm")(nn.tanh(projected))


class _ReleasedClassifier(nn.Dense):
    def __call__(self, inputs: jax.Array) -> jax.Array:
        return super().__call__(nn.tanh(inputs))


def _small_uniform(key: jax.Array, shape: Any, dtype: Any = jnp.float32) -> jax.Array:
    return jax.random.uniform(key, shape, dtype, -0.02, 0.02)
