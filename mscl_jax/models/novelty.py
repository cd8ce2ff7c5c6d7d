"""How unlike every training text a text is, in its form and its words, whatever the model.

A new domain has new topics, so rare words alone would set its ordinary texts aside. It keeps the
sources' form, and their way with common words. The three measures count alike.
"""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np

from mscl_jax.core.files import read_arrays
from mscl_jax.data.examples import Examples
from mscl_jax.data.ngram_hashing import NgramTokenizer
from mscl_jax.data.texts import Text, sides
from mscl_jax.models.text_styles import style_distances, styles_of

_FILE = "novelty.npz"
_WORDS = NgramTokenizer(characters=[], words=[1], buckets=2**16, max_characters=600)
_MOST_TEXTS, _MOST_STYLES, _LEAST_TEXTS, _CHUNK_TEXTS = 2500, 1000, 10, 2048
_COMMON_WORDS, _NEIGHBOURS, _RIDGE = 150, 10, 0.1
_UNSEEN_COUNT, _LEAST_SPREAD = 0.3, 0.02
_NEW_PART = 0.25  # How much an update's texts count, however few they are.


@dataclasses.dataclass(frozen=True)
class _Words:
    """Each distinct word of each text."""

    rows: np.ndarray
    ids: np.ndarray
    counts: np.ndarray
    size: int

    @classmethod
    def of(cls, texts: Sequence[Text]) -> Self:
        encoded = _WORDS.encode(texts)
        keys = np.arange(len(texts)).repeat(encoded.lengths) * _WORDS.buckets + encoded.ids
        keys, counts = np.unique(keys, return_counts=True)
        return cls(*np.divmod(keys, _WORDS.buckets), counts, len(texts))

    def shares(self) -> np.ndarray:
        """Of the texts, that have each word."""
        return (np.bincount(self.ids, minlength=_WORDS.buckets) + _UNSEEN_COUNT) / self.size

    def mean_of(self, by_word: np.ndarray) -> np.ndarray:
        sizes = np.bincount(self.rows, minlength=self.size)
        return np.bincount(self.rows, by_word[self.ids], self.size) / np.maximum(sizes, 1)

    def usage(self, common: np.ndarray) -> np.ndarray:
        """[texts, common words]: the root of each one's share of the text."""
        columns = np.full(_WORDS.buckets, len(common))
        columns[common] = np.arange(len(common))
        table = np.zeros((self.size, len(common) + 1))
        table[self.rows, columns[self.ids]] = self.counts
        lengths = np.maximum(np.bincount(self.rows, self.counts, self.size), 1)
        return np.sqrt(table[:, :-1] / lengths[:, None])


@dataclasses.dataclass(frozen=True)
class Novelty:
    """It holds hashes and counts, and no text."""

    styles: np.ndarray  # Of some training texts.
    shares: np.ndarray  # By a word's hash.
    common: np.ndarray
    usage: np.ndarray  # The mean for those words,
    covariance: np.ndarray
    weights: np.ndarray  # Of the measures. With `offset`, they give sources a standard score.
    offset: np.ndarray

    @classmethod
    def of(cls, sources: Examples) -> Self | None:
        if len(sources) < _LEAST_TEXTS:
            return None
        order = np.random.default_rng(0).permutation(len(sources))[:_MOST_TEXTS]
        tried, known = (part.tolist() for part in np.split(sources.texts[order], [len(order) // 5]))
        words = _Words.of(known)
        common = np.argsort(-(shares := words.shares()), kind="stable")[:_COMMON_WORDS]
        usage, styles = words.usage(common), styles_of(known[:_MOST_STYLES])
        made = cls(
            styles, shares, common, usage.mean(axis=0), np.cov(usage.T), np.ones(3), np.zeros(())
        )
        measures = made._measures(tried)
        weights = 1 / (measures.std(axis=0) + _LEAST_SPREAD)
        weights /= max((measures @ weights).std(), 1)
        return dataclasses.replace(made, weights=weights, offset=(measures @ weights).mean())

    def with_more(self, texts: Sequence[Text]) -> Self:
        words, part = _Words.of(texts), min(_NEW_PART, len(texts) / 100)
        usage = words.usage(self.common) - self.usage
        shift = part * usage.mean(axis=0)
        moments = (1 - part) * self.covariance + part * usage.T @ usage / len(texts)
        # A word that they lack stays as rare as it was.
        added = words.shares() - _UNSEEN_COUNT / len(texts)
        return dataclasses.replace(
            self,
            styles=np.vstack([self.styles, styles_of(texts[: _MOST_STYLES // 4])]),
            shares=np.maximum(self.shares, part * added),
            usage=self.usage + shift,
            covariance=moments - np.outer(shift, shift),
        )

    def _measures(self, texts: Sequence[Text]) -> np.ndarray:
        words, size = _Words.of(texts), len(self.common)
        gaps = words.usage(self.common) - self.usage
        ridge = np.eye(size) * (_RIDGE * np.trace(self.covariance) / size + 1e-6)
        return np.column_stack([
            np.log(style_distances(styles_of(texts), self.styles, _NEIGHBOURS) + 0.1),
            words.mean_of(-np.log(self.shares)),
            np.sqrt((gaps @ np.linalg.inv(self.covariance + ridge) * gaps).sum(axis=1)),
        ])  # fmt: skip

    def scores(self, texts: Sequence[Text]) -> np.ndarray:
        """From 0 to 1, and 0.5 for a usual source text. Its tail is long, so that few rows tie."""
        chunks = (texts[at : at + _CHUNK_TEXTS] for at in range(0, len(texts), _CHUNK_TEXTS))
        measures = np.concatenate([np.zeros((0, 3)), *map(self._measures, chunks)])
        standard = measures @ self.weights - self.offset
        is_blank = np.array([not "".join(sides(text)).strip() for text in texts], bool)
        return np.where(is_blank, 1.0, 0.5 + standard / (2 * np.sqrt(2 + standard**2)))

    def save(self, folder: Path) -> None:
        arrays: dict[str, Any] = {
            name: values if name == "common" else np.float32(values)
            for name, values in vars(self).items()
        }
        np.savez_compressed(folder / _FILE, **arrays)

    @classmethod
    def load(cls, folder: Path) -> Self | None:
        if not (folder / _FILE).exists():
            return None
        return cls(*read_arrays(folder / _FILE, *(f.name for f in dataclasses.fields(cls))))
