"""One encoder and a linear classifier."""

import flax.linen as nn

from mscl_jax.core.types import Array, Outputs, Prediction, PyTree, Tokens
from mscl_jax.networks.architectures.base import Architecture


class Single(Architecture):
    kind = "single"

    def setup(self) -> None:
        self.encoder = self.encoder_spec.build()
        self.projection = self.make_projection()
        self.classifier = self.make_classifier()

    def __call__(self, tokens: Tokens, domains: Array) -> Outputs:
        features = self.projection(self.encoder(tokens))
        return Outputs(self.classifier(features), features)

    def predict(self, tokens: Tokens) -> Prediction:
        features = self.projection(self.encoder(tokens))
        return Prediction(self.classifier(features)[None], features)

    @nn.nowrap
    def place_encoder_params(self, encoder_params: PyTree) -> PyTree:
        return {"encoder": encoder_params}
