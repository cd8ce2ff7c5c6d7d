"""A user's config file with an encoder family of its own."""

import dataclasses

import flax.linen as nn

from mscl_jax import Config
from mscl_jax.encoders import EncoderSource, EncoderSpec, VocabularyTokenizer, padded


@dataclasses.dataclass(frozen=True, kw_only=True)
class BagSpec(EncoderSpec):
    kind, names = "bag", ("bag_of_words",)

    sizes: tuple[int, int] = (50, 12)

    def load(self, request, training_texts):
        words = VocabularyTokenizer.of_words(training_texts, 50, True, request.config.max_length)
        return EncoderSource(self, words)

    def build(self, **module_options):
        return Bag(self, **module_options)


class Bag(nn.Module):
    spec: BagSpec

    @nn.compact
    def __call__(self, tokens):
        ids, mask = padded(tokens)
        return (nn.Embed(*self.spec.sizes)(ids) * mask[..., None]).sum(axis=1)


def get_config():
    config = Config()
    config.encoder.name = "bag_of_words"
    return config
