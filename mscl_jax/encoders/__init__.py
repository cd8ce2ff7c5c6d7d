"""Encoders, one file for each family. The names here are what a family of your own needs."""

from mscl_jax.data.tokenizers import ByteTokenizer, VocabularyTokenizer
from mscl_jax.encoders import bert, cnn, modernbert  # noqa: F401 (Importing registers them.)
from mscl_jax.encoders.base import EncoderRequest, EncoderSource, EncoderSpec, padded

__all__ = [
    "ByteTokenizer",
    "EncoderRequest",
    "EncoderSource",
    "EncoderSpec",
    "VocabularyTokenizer",
    "padded",
]
