"""A user's config file with a head of its own."""

import flax.linen as nn

from mscl_jax import Config, Head


class GatedHead(Head):
    kind = "gated_unit"

    def project(self, vectors):
        return nn.Dense(self.size)(vectors) * nn.sigmoid(nn.Dense(self.size)(vectors))


def get_config():
    config = Config()
    config.model.head = "gated_unit"
    return config
