"""Predictions for a table of any length, a chunk of rows at a time."""

import dataclasses
import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from mscl_jax.data.tables.table import Table
from mscl_jax.errors import require
from mscl_jax.inference.predictor import Predictor

_CHUNK_ROWS, _CHUNK_CHARACTERS = 8192, 2**24


@dataclasses.dataclass(frozen=True)
class Predictions:
    predictor: Predictor
    table: Table
    threshold: float
    with_probabilities: bool
    with_embeddings: bool

    def header(self, prefix: str) -> list[str]:
        added = ["prediction", "confidence"]
        if self.with_probabilities:
            added += [f"probability_{label}" for label in self.predictor.task.labels]
        added += ["embedding"] * self.with_embeddings
        added = [prefix + name for name in added]
        taken = [
            name for name in self.table.header if name.strip().lower() in map(str.lower, added)
        ]
        require(not taken, f"{self.table.name} has the columns {taken} already. Give a --prefix.")
        return [*self.table.header, *added]

    def rows(self) -> Iterator[list[Any]]:
        predictor = self.predictor.settled_on(self)
        for rows, texts in self._chunks():
            predicted = predictor.predict(texts)
            answers, confidence = predictor.task.decide(predicted.log_probabilities, self.threshold)
            probabilities = np.exp(predicted.log_probabilities)
            for at, row in enumerate(rows):
                row = [*row, answers[at], round(float(confidence[at]), 6)]
                row += _rounded(probabilities[at]) if self.with_probabilities else []
                yield [*row, _rounded(predicted.features[at])] if self.with_embeddings else row

    def __iter__(self) -> Iterator[list[str]]:
        """The texts, in chunks, from the start each time."""
        return (texts for _, texts in self._chunks())

    def _chunks(self) -> Iterator[tuple[list[list[Any]], list[str]]]:
        remaining = self.table.rows()
        while True:
            rows, texts, size = [], [], 0
            for number, cells in itertools.islice(remaining, _CHUNK_ROWS):
                rows.append(cells)
                texts.append(self.table.text(number, cells))
                if (size := size + len(texts[-1])) > _CHUNK_CHARACTERS:
                    break
            if not rows:
                return
            yield rows, texts


def _rounded(values: np.ndarray) -> list[float]:
    return values.astype(np.float64).round(6).tolist()
