"""`NgramTokenizer`'s hash in an ONNX graph, with a padded row for each text."""

import sys
from collections.abc import Iterator

import numpy as np

from mscl_jax.data import ngram_hashing
from mscl_jax.data.ngram_hashing import JOINT
from mscl_jax.lowering.graph import Value


def hashed_ngrams(
    tokenizer: ngram_hashing.NgramTokenizer, codes: Value, mask: Value
) -> tuple[Value, Value]:
    """From a tidied text's code points, its ids and where they are real."""
    graph, settings, first_word_id = codes.graph, tokenizer.settings(), tokenizer.first_word_id
    joints = codes.equals(ord(JOINT)).astype(np.int64).cumsum(1)
    values = codes + 1 + graph.minimum(joints, 1) * int(ngram_hashing.OTHER_SIDE)
    counts = mask.astype(np.int64).sum(axis=1, keepdims=True)
    runs = list(_runs(values, counts, settings["characters"], 0, first_word_id))
    if settings["words"]:
        words, counts = _words(codes, values, mask)
        runs += _runs(words, counts, settings["words"], first_word_id, tokenizer.buckets)
    ids, masks = zip(*runs, strict=True)
    return graph.concatenate(ids, axis=1), graph.concatenate(masks, axis=1)


def _wrapped(values: Value) -> Value:
    """ONNX Runtime has few operations on 32-bit unsigned numbers, so these have 64 bits."""
    return values.graph.op("BitwiseAnd", values, 2**32 - 1)


def _times(hashes: Value, factor: np.uint32) -> Value:
    high, low = divmod(int(factor), 2**16)  # In halves, so that no product overflows.
    return _wrapped(_wrapped(hashes * high) * 2**16 + hashes * low)


def _mixed(hashes: Value) -> Value:
    hashes = _times(hashes, ngram_hashing.STEP)
    return _times(hashes.graph.op("BitwiseXor", hashes, hashes // 2**15), ngram_hashing.MIX)


def _runs(
    values: Value, counts: Value, lengths: list[int], first_id: int, end_id: int
) -> Iterator[tuple[Value, Value]]:
    hashes, starts = values * 0, values.graph.arange(values.size(1))
    for length in range(1, max(lengths, default=0) + 1):
        hashes = _mixed(hashes + values.padded((0, 0), (0, length - 1))[:, length - 1 :])
        if length in lengths:
            yield hashes * (end_id - first_id) // 2**32 + first_id, starts + length <= counts


def _words(codes: Value, values: Value, mask: Value) -> tuple[Value, Value]:
    """Each text's words' hashes, from the left, and how many it has."""
    graph = codes.graph
    table = np.fromiter(map(ngram_hashing.joins_words, range(sys.maxunicode + 1)), np.uint8)
    is_letter = graph.constant(table).take(codes).astype(np.int64)
    is_in_word = (mask & ~codes.equals(ord(" "))).astype(np.int64)
    is_first = is_in_word * (1 - is_letter * is_letter.padded((0, 0), (1, 0))[:, :-1])
    owners, positions = graph.maximum(is_first.cumsum(1) - 1, 0), graph.arange(codes.size(1))

    def by_word(terms: Value) -> Value:
        return graph.op("ScatterElements", codes * 0, owners, terms, axis=1, reduction="add")

    places = is_in_word * (positions - by_word(is_first * positions).take_along(owners, 1))
    hashes = _wrapped(by_word(is_in_word * _mixed(_mixed(values) + places)))
    return hashes, is_first.sum(axis=1, keepdims=True)
