"""Runs of characters and of words, hashed to ids with whole-array operations."""

import itertools
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np

from mscl_jax.data.texts import Text, sides
from mscl_jax.data.tokenizers import Encoded, Tokenizer

# A saved model depends on these constants, and on every step of the hash.
STEP, MIX, OTHER_SIDE = np.uint32(0x9E3779B1), np.uint32(0x85EBCA6B), np.uint32(1 << 24)
JOINT = "\x1f"  # Between the texts of a tidied pair, which have no white space but spaces.
_CHUNK_CHARACTERS = 2**16  # So that the arrays stay in the processor's cache.


class NgramTokenizer(Tokenizer):
    """Reads a text in lower case. With both kinds of n-gram, words take the upper half of the ids.

    The second text of a pair has n-grams of its own.
    """

    kind = "ngrams"

    def __init__(
        self, characters: Sequence[int], words: Sequence[int], buckets: int, max_characters: int
    ) -> None:
        self._characters, self._words = list(characters), list(words)
        self.buckets, self._max_characters = buckets, max_characters
        self.first_word_id = (buckets // 2 if words else buckets) if characters else 0
        self.max_length = (max_characters + 6) * (len(characters) + len(words))

    def settings(self) -> dict[str, Any]:
        lengths = {"characters": self._characters, "words": self._words}
        return lengths | {"buckets": self.buckets, "max_characters": self._max_characters}

    @property
    def limit(self) -> str:
        return f"It reads at most {self._max_characters} characters of a text, half from each end."

    def share_truncated(self, texts: Iterable[Text]) -> float:
        return float(np.mean([len(text) > self._max_characters for text in texts]))

    def encode(self, texts: Iterable[Text]) -> Encoded:
        none = np.zeros(0, np.int32)
        ids, lengths = map(np.concatenate, zip((none, none), *self.chunks(texts), strict=True))
        return Encoded(ids, np.cumsum(lengths, dtype=np.int64) - lengths, lengths)

    def chunks(self, texts: Iterable[Text]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """For a few texts at a time: their ids end to end, and how many each has."""
        chunk, size = [], 0
        for text in texts:
            chunk.append(self.tidied(text))
            if (size := size + len(chunk[-1])) >= _CHUNK_CHARACTERS:
                yield self._hash(chunk)
                chunk, size = [], 0
        if chunk:
            yield self._hash(chunk)

    def tidied(self, text: Text) -> str:
        """With one space around every word. Lower case and composing can change a length."""
        half = self._max_characters // 2 // len(sides(text))

        def ends(side: str) -> str:
            return f"{side[:half]} {side[len(side) - half :]}" if len(side) > 2 * half else side

        plain = (unicodedata.normalize("NFC", ends(side).lower()) for side in sides(text))
        return JOINT.join(f" {ends(' '.join(side.split()))} " for side in plain)

    def _hash(self, texts: list[str]) -> tuple[np.ndarray, np.ndarray]:
        codes = np.frombuffer("".join(texts).encode("utf-32-le", "surrogatepass"), "<u4")
        sizes = np.array([len(text) for text in texts])
        owners = np.arange(len(texts), dtype=np.int32).repeat(sizes)
        values, starts = codes + np.uint32(1), sizes.cumsum() - sizes
        if (is_joint := codes == ord(JOINT)).any():
            joints = is_joint.cumsum()
            values += OTHER_SIDE * (joints > joints[starts][owners])

        # A row for each character, which holds the n-grams that start there.
        ids = np.full((len(codes), len(self._characters) + len(self._words)), -1, np.int32)
        for column, hashes in enumerate(
            _runs(values, owners, self._characters, self.first_word_id)
        ):
            ids[: len(hashes), column] = hashes
        if self._words:
            firsts, words = _words(codes, values)
            runs = _runs(words, owners[firsts], self._words, self.buckets - self.first_word_id)
            for column, hashes in enumerate(runs, len(self._characters)):
                ids[firsts[: len(hashes)], column] = hashes + self.first_word_id * (hashes >= 0)
        is_id = ids.ravel() >= 0
        return ids.ravel()[is_id], np.add.reduceat(is_id, starts * ids.shape[1], dtype=np.int32)

    def _whole_ids(self, texts: Iterator[Text]) -> Iterator[np.ndarray]:
        parts = (np.split(ids, lengths.cumsum()[:-1]) for ids, lengths in self.chunks(texts))
        return itertools.chain.from_iterable(parts)

    def save(self, folder: Path) -> None:
        """There is nothing to store."""

    @classmethod
    def load(cls, folder: Path, **settings: Any) -> Self:
        return cls(**settings)


def _mixed(hashes: np.ndarray) -> np.ndarray:
    hashes = hashes * STEP
    return (hashes ^ hashes >> 15) * MIX


def _runs(
    values: np.ndarray, owners: np.ndarray, lengths: list[int], buckets: int
) -> Iterator[np.ndarray]:
    """For each length, the id of the run that starts at each value; -1 if it leaves its text."""
    hashes = np.zeros(len(values) + 1, np.uint32)
    for length in range(1, max(lengths, default=0) + 1):
        hashes = _mixed(hashes[:-1] + values[length - 1 :])
        if length in lengths:
            ids = (hashes * np.uint64(buckets) >> 32).astype(np.int32)
            yield np.where(owners[: len(ids)] == owners[length - 1 :], ids, -1)


def joins_words(code: int) -> bool:
    return unicodedata.category(chr(code))[0] in "LMN"


def _words(codes: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each word's first position and hash. Every mark of punctuation is a word of its own."""
    is_in_word = np.bincount(codes).astype(bool)
    for code in np.flatnonzero(is_in_word).tolist():
        is_in_word[code] = joins_words(code)
    is_letter = is_in_word[codes]
    is_first = np.append(True, ~(is_letter[1:] & is_letter[:-1]))
    firsts = np.flatnonzero(is_first)
    places = (np.arange(len(codes)) - firsts[is_first.cumsum() - 1]).astype(np.uint32)
    hashes = np.add.reduceat(_mixed(_mixed(values) + places), firsts, dtype=np.uint32)
    is_word = codes[firsts] != ord(" ")
    return firsts[is_word], hashes[is_word]
