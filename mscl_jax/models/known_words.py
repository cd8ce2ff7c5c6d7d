"""Which words a model's sources had, to notice a file that is unlike any of them."""

import dataclasses
from collections.abc import Iterable
from pathlib import Path
from typing import Self

import numpy as np

from mscl_jax.core.files import read_arrays
from mscl_jax.data.examples import Examples, to_ids
from mscl_jax.data.ngram_hashing import NgramTokenizer
from mscl_jax.data.texts import Text

_FILE = "known_words.npz"
_WORDS = NgramTokenizer(characters=[], words=[1], buckets=2**20, max_characters=1000)
_MOST_TEXTS, _LEAST_WORDS = 20_000, 50
_MARGIN = 0.05


@dataclasses.dataclass(frozen=True)
class KnownWords:
    is_known: np.ndarray  # By a word's hash, so that no text is stored.
    usual: float  # The share of a source's words that the other sources lack, at most.

    @classmethod
    def of(cls, sources: Examples) -> Self:
        sample = sources[np.random.default_rng(0).permutation(len(sources))[:_MOST_TEXTS]]
        encoded, names = _WORDS.encode(sample.texts), sorted(set(sample.domains))
        domains = to_ids(sample.domains, names).repeat(encoded.lengths)
        # With one domain, each text stands against the others.
        groups = domains if names[1:] else np.arange(len(sample)).repeat(encoded.lengths)
        pairs = np.unique(groups.astype(np.int64) * _WORDS.buckets + encoded.ids)
        holders = np.bincount(pairs % _WORDS.buckets, minlength=_WORDS.buckets)
        unique = np.bincount(domains, holders[encoded.ids] == 1, len(names))
        shares = unique / np.maximum(np.bincount(domains, minlength=len(names)), 1)
        return cls(holders > 0, float(np.quantile(shares, 0.9)))  # A tiny domain may be odd.

    def with_more(self, texts: Iterable[Text]) -> Self:
        is_known = self.is_known.copy()
        is_known[_WORDS.encode(texts).ids] = True
        return dataclasses.replace(self, is_known=is_known)

    def warning_for(self, texts: Iterable[Text]) -> str | None:
        ids = _WORDS.encode(texts).ids
        limit = min(2 * self.usual + _MARGIN, (1 + self.usual) / 2)
        if len(ids) < _LEAST_WORDS or (share := 1 - self.is_known[ids].mean()) <= limit:
            return None
        return (
            f"These texts are unlike any source: {share:.0%} of their words are new to the model, "
            f"where {self.usual:.0%} is usual. Check some predictions."
        )

    def save(self, folder: Path) -> None:
        np.savez_compressed(folder / _FILE, bits=np.packbits(self.is_known), usual=self.usual)

    @classmethod
    def load(cls, folder: Path) -> Self | None:
        if not (folder / _FILE).exists():
            return None
        bits, usual = read_arrays(folder / _FILE, "bits", "usual")
        return cls(np.unpackbits(bits).astype(bool).reshape(_WORDS.buckets), float(usual))
