"""The shared/private models of Li et al. 2018: the classifier reads both vectors."""

import flax.linen as nn
import jax
import jax.numpy as jnp

from mscl_jax.core.types import Array, Outputs, Prediction, PyTree, Tokens
from mscl_jax.encoders.stack import EncoderStack, stack_params
from mscl_jax.networks.architectures.base import Architecture


class _SharedPrivate(Architecture):
    def setup(self) -> None:
        self.shared = self.encoder_spec.build()
        self.shared_projection = self.make_projection()
        self.private_projection = self.make_projection()
        self.classifier = self.make_classifier()

    @nn.nowrap
    def place_classifier(self, dense: PyTree) -> PyTree:
        return {"classifier": dense | {"kernel": jnp.tile(dense["kernel"], (2, 1)) / 2}}

    def _classify(self, tokens: Tokens, encoded_privately: jax.Array) -> Outputs:
        """Any leading axes of `encoded_privately` carry over to the logits."""
        shared = self.shared_projection(self.shared(tokens))
        private = self.private_projection(encoded_privately)
        both = jnp.concatenate([jnp.broadcast_to(shared, private.shape), private], axis=-1)
        return Outputs(self.classifier(both), shared, private)


class Generative(_SharedPrivate):
    """GEN: one private encoder, whatever the domain."""

    kind = "generative"

    def setup(self) -> None:
        super().setup()
        self.private = self.encoder_spec.build()

    def __call__(self, tokens: Tokens, domains: Array) -> Outputs:
        return self._classify(tokens, self.private(tokens))

    def predict(self, tokens: Tokens) -> Prediction:
        outputs = self._classify(tokens, self.private(tokens))
        return Prediction(outputs.logits[None], outputs.features)

    @nn.nowrap
    def place_encoder_params(self, encoder_params: PyTree) -> PyTree:
        return {"shared": encoder_params, "private": encoder_params}


class Conditional(_SharedPrivate):
    """COND: a private encoder for each source domain. It predicts one candidate with each."""

    kind = "conditional"
    has_encoder_per_domain = has_parts_per_domain = has_candidates = True

    def setup(self) -> None:
        super().setup()
        self.private = EncoderStack(self.encoder_spec, len(self.task.domains))

    def __call__(self, tokens: Tokens, domains: Array) -> Outputs:
        return self._classify(tokens, self.private.routed(tokens, domains))

    def predict(self, tokens: Tokens) -> Prediction:
        outputs = self._classify(tokens, self.private.each(tokens))
        return Prediction(outputs.logits, outputs.features)

    @nn.nowrap
    def place_encoder_params(self, encoder_params: PyTree) -> PyTree:
        private = stack_params(encoder_params, len(self.task.domains))
        return {"shared": encoder_params, "private": private}
