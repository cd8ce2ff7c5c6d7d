"""Predictions for a table of any length, a chunk of rows at a time."""

import dataclasses
import itertools
import logging
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from mscl_jax.core.errors import require
from mscl_jax.data.texts import Text, shortened
from mscl_jax.models.explanations import explain
from mscl_jax.models.novelty import Novelty
from mscl_jax.models.prediction_sets import sets_of
from mscl_jax.models.predictor import Predictor
from mscl_jax.models.stored import StoredModel
from mscl_jax.reading.tables.table import Table

_CHUNK_ROWS, _CHUNK_CHARACTERS = 8192, 2**24
_COMPARED_TEXTS, _COMPARED_CHARACTERS = 2000, 1000  # With the sources' words.


def is_predictions_header(header: list[str], prefix: str) -> bool:
    """Whether it ends with the columns that `Predictions` adds, and none of a user's follow."""
    extras = "probability_.*|embedding|best_guess|prediction_set|evidence|novelty"
    added = rf"\n({re.escape(prefix)}|)prediction\n\1confidence(\n\1({extras}))*\Z"
    return bool(re.search(added, "\n".join(header)))


@dataclasses.dataclass
class Predictions:
    model: StoredModel
    predictor: Predictor  # The model, or one that adapts it.
    table: Table
    threshold: float
    with_probabilities: bool
    with_embeddings: bool
    set_cut: float | None = None
    with_evidence: bool = False
    novelty: Novelty | None = None
    count: int = dataclasses.field(default=0, init=False)  # Of the rows so far.

    def header(self, prefix: str) -> list[str]:
        added = ["prediction", "confidence"]
        if self.with_probabilities:
            added += [f"probability_{label}" for label in self.predictor.task.labels]
        added += ["embedding"] * self.with_embeddings + ["best_guess"] * (self.threshold > 0)
        added += ["prediction_set"] * (self.set_cut is not None) + ["evidence"] * self.with_evidence
        added += ["novelty"] if self.novelty else []
        added = [prefix + name for name in added]
        taken = [
            name for name in self.table.header if name.strip().lower() in map(str.lower, added)
        ]
        require(not taken, f"{self.table.name} has the columns {taken} already. Give a --prefix.")
        return [*self.table.header, *added]

    def rows(self) -> Iterator[list[Any]]:
        predictor, stride, self.count = self.predictor.settled_on(self), 1, 0
        sample: list[Text] = []  # Evenly spread over the rows so far.
        for rows, texts in self._chunks():
            for row, *added in zip(rows, *self._columns(predictor, texts), strict=True):
                yield [*row, *added]
            spread = texts[-self.count % stride :: stride]
            sample += [shortened(text, _COMPARED_CHARACTERS) for text in spread]
            self.count += len(texts)
            while len(sample) > _COMPARED_TEXTS:
                sample, stride = sample[::2], 2 * stride
        if (known := self.model.known_words) and (warning := known.warning_for(sample)):
            logging.getLogger(__name__).warning(warning)

    def _columns(self, predictor: Predictor, texts: list[Text]) -> Iterator[Any]:
        task, predicted = predictor.task, predictor.predict(texts)
        answers, confidence = task.decide(predicted.log_probabilities, self.threshold)
        yield from [answers, _rounded(confidence)]
        if self.with_probabilities:
            yield from _rounded(np.exp(predicted.log_probabilities).T)
        if self.with_embeddings:
            yield map(_rounded, predicted.features)
        if self.threshold > 0:
            yield task.decide(predicted.log_probabilities)[0]
        if self.set_cut is not None:
            yield sets_of(task, predicted.log_probabilities, self.set_cut)
        if self.with_evidence:
            found = explain(self.model, texts, predictor=predictor)
            yield [[word for word, _ in words] for words in found]
        if self.novelty:
            yield _rounded(self.novelty.scores(texts))

    def __iter__(self) -> Iterator[list[Text]]:
        """The texts, in chunks, from the start each time."""
        return (texts for _, texts in self._chunks())

    def _chunks(self) -> Iterator[tuple[list[list[Any]], list[Text]]]:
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


def _rounded(values: np.ndarray) -> list[Any]:
    return values.astype(np.float64).round(6).tolist()
