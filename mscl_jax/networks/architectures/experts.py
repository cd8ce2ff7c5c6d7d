"""A mixture of experts: a global classifier, and a whole classifier for each source domain."""

import math

import flax.linen as nn
import jax
import jax.numpy as jnp

from mscl_jax.core.types import Array, Outputs, Prediction, PyTree, Tokens
from mscl_jax.encoders.stack import EncoderStack, stack_params
from mscl_jax.networks.architectures.base import Architecture
from mscl_jax.networks.config import ExpertDomains


class Experts(Architecture):
    kind = "experts"
    has_encoder_per_domain = has_parts_per_domain = True

    def setup(self) -> None:
        self.encoder = self.encoder_spec.build()
        self.projection = self.make_projection()
        self.classifier = self.make_classifier()
        self.experts = EncoderStack(self.encoder_spec, len(self.task.domains))
        self.expert_projections = [self.make_projection() for _ in self.task.domains]
        self.expert_classifiers = [self.make_classifier() for _ in self.task.domains]

    def __call__(self, tokens: Tokens, domains: Array) -> Outputs:
        is_home = jnp.arange(len(self.task.domains))[:, None] == domains
        if self.config.expert_domains == ExpertDomains.OWN:
            routed = self.experts.routed(tokens, domains)
            encoded, mask = jnp.stack([routed] * len(is_home)), is_home
        else:
            encoded, mask = self.experts.each(tokens), ~is_home
        features = self.projection(self.encoder(tokens))
        logits = self._expert_logits(encoded)
        return Outputs(self.classifier(features), features, expert_logits=logits, expert_mask=mask)

    def predict(self, tokens: Tokens) -> Prediction:
        """The mean of the K + 1 classifiers' probabilities."""
        features = self.projection(self.encoder(tokens))
        experts = self._expert_logits(self.experts.each(tokens))
        members = self.task.log_probabilities(
            jnp.concatenate([self.classifier(features)[None], experts])
        )
        mean = nn.logsumexp(members, axis=0, keepdims=True) - math.log(len(members))
        return Prediction(self.task.logits(mean), features)

    def _expert_logits(self, encoded: jax.Array) -> jax.Array:
        heads = zip(self.expert_projections, self.expert_classifiers, encoded, strict=True)
        return jnp.stack([classify(project(vectors)) for project, classify, vectors in heads])

    @nn.nowrap
    def place_encoder_params(self, encoder_params: PyTree) -> PyTree:
        experts = stack_params(encoder_params, len(self.task.domains))
        return {"encoder": encoder_params, "experts": experts}

    @nn.nowrap
    def place_classifier(self, dense: PyTree) -> PyTree:
        experts = [f"expert_classifiers_{index}" for index in range(len(self.task.domains))]
        return dict.fromkeys(["classifier", *experts], dense)
