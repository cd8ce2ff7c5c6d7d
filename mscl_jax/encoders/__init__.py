"""Encoders, one file for each family. The names here are what a family of your own needs."""

from mscl_jax.data.tokenizers import ByteTokenizer, VocabularyTokenizer
from mscl_jax.encoders import (  # noqa: F401 (Importing registers them.)
    bert,
    cnn,
    deberta,
    modernbert,
    mpnet,
    ngrams,
)
from mscl_jax.encoders.base import EncoderRequest, EncoderSource, EncoderSpec, padded

__all__ = [
    "ByteTokenizer",
    "EncoderRequest",
    "EncoderSource",
    "EncoderSpec",
    "VocabularyTokenizer",
    "padded",
]
