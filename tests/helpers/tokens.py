"""Lists of ids, to and from the layouts that encoders read."""

import numpy as np

from mscl_jax.data.packing import BatchShapes, lengths_of, pack
from mscl_jax.data.tokenizers import Encoded


def random_texts(lengths):
    rng = np.random.default_rng(0)
    return [rng.integers(5, 40, length).tolist() for length in lengths]


def encoded(texts):
    """Lists of ids, as a tokenizer would return them."""
    lengths = np.array([len(text) for text in texts], np.int32)
    ids = np.array([token for text in texts for token in text], np.int32)
    return Encoded(ids, lengths.cumsum() - lengths, lengths)


def packed(texts, shards=1, max_length=1000):
    joined, rows = encoded(texts), np.arange(len(texts)).reshape(shards, -1)
    return pack(joined, rows, BatchShapes(8).least(lengths_of(joined, rows), max_length))


def unpacked(tokens, values=None):
    """Each text's slice of `values`, which is laid out like the ids."""
    values = np.asarray(tokens.ids if values is None else values)
    return [
        shard[end - length : end]
        for shard, lengths in zip(values, tokens.lengths, strict=True)
        for length, end in zip(lengths, lengths.cumsum(), strict=True)
    ]


def padded(texts, pad_id):
    ids = np.full((len(texts), max(map(len, texts))), pad_id)
    for row, text in zip(ids, texts, strict=True):
        row[: len(text)] = text
    return ids, np.arange(ids.shape[1]) < np.array([[len(text)] for text in texts])
