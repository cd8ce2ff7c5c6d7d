"""What the architectures share: their interface, and their heads."""

import dataclasses
import functools
from typing import Any, ClassVar, Self, cast

import flax.linen as nn
import jax
from flax import traverse_util

from mscl_jax.core.types import Array, Outputs, Prediction, PyTree, Tokens
from mscl_jax.encoders.base import EncoderSpec
from mscl_jax.encoders.compute import Compute
from mscl_jax.networks.config import ModelConfig
from mscl_jax.networks.heads import Head
from mscl_jax.networks.tasks.base import Task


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
    def shapes(self) -> PyTree:
        """Of its parameters."""
        init = functools.partial(self.init, method="predict")
        return jax.eval_shape(init, jax.random.key(0), self.encoder_spec.placeholder())["params"]

    @nn.nowrap
    def make_projection(self, **options: Any) -> Head:
        return self.config.head_class(self.config.projection_size, self.encoder_spec, **options)

    @nn.nowrap
    def make_classifier(self) -> nn.Module:
        return self.config.head_class.classifier(len(self.task.labels))
