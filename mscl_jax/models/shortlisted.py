"""For many described labels: a small encoder picks the sentences that an entailment model reads."""

import dataclasses
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Self

import numpy as np

from mscl_jax.data.texts import Pair, Text
from mscl_jax.models import stored
from mscl_jax.models.bundle import Bundle
from mscl_jax.models.composite import Composite
from mscl_jax.models.predictor import Predicted
from mscl_jax.networks.tasks.base import Task

_PARTS = "sorter", "judge"
_COSINE_SCALE = 20.0  # The one by which sentence-transformers' training turns cosines into logits.
_UNREAD_PENALTY = 3.0  # An unread sentence has lower log-odds than any that was read, by so much.


@dataclasses.dataclass(frozen=True)
class Shortlisted(Composite):
    """Each label has the score of its best sentence."""

    kind = "shortlisted"

    sorter: Bundle  # Its classifier holds each sentence's vector, of length 1.
    judge: Bundle  # Of pairs. Its second class says that the first text implies the second.
    sentences: tuple[str, ...]
    by_label: tuple[tuple[int, ...], ...]  # Places in `sentences`.
    size: int  # So many are read with each text.

    @property
    def parts(self) -> tuple[Bundle, Bundle]:
        return self.sorter, self.judge

    def _with(self, *parts: Any) -> Self:
        return dataclasses.replace(self, sorter=parts[0], judge=parts[1])

    def predict(self, texts: Iterable[Text], sets: Iterable[np.ndarray] = ()) -> Predicted:
        features = self.sorter.predict(texts := list(texts)).features
        cosines = self.cosines(features)
        listed = np.argsort(-cosines, axis=1, kind="stable")[:, : self.size]
        verdicts = self.judge.predict(
            Pair(str(text), self.sentences[at])
            for text, places in zip(texts, listed, strict=True)
            for at in places
        )
        return Predicted(self.joined(cosines, listed, verdicts.log_probabilities), features)

    def cosines(self, features: Any) -> Any:
        """[texts, sentences]."""
        squares = (features * features).sum(axis=1, keepdims=True)
        lengths = features.__array_namespace__().sqrt(squares)
        return (features / lengths) @ np.asarray(self.sorter.params["classifier"]["kernel"])

    def joined(self, cosines: Any, listed: Any, verdicts: Any) -> Any:
        """`listed` is [texts, size], and the judge's `verdicts` on those are [texts * size, 2]."""
        odds = (verdicts[:, 1:] - verdicts[:, :1]).reshape(-1, self.size)
        lowest = odds.__array_namespace__().minimum(odds.min(axis=1, keepdims=True), 0)
        unread, gaps = lowest - _UNREAD_PENALTY, listed[:, :, None] - np.arange(len(self.sentences))
        is_read = (gaps * gaps < 1).astype(np.float32)
        scores = unread + (is_read * (odds - unread)[:, :, None]).sum(axis=1)
        if not self.task.is_multi_label:  # There each label's odds must stand alone.
            scores = scores + _COSINE_SCALE * cosines
        most = max(map(len, self.by_label))
        places = np.array([np.resize(ours, most) for ours in self.by_label])
        return self.calibrated(self.task.log_probabilities(scores.take(places, axis=1).max(axis=2)))

    def limits(self) -> list[str]:
        return [
            self.sorter.tokenizer.limit,
            f"It judges a text by the {self.size} of its {len(self.sentences)} descriptions that "
            "are closest to it in meaning.",
        ]

    def _write(self, folder: Path) -> stored.Description:
        for name, part in zip(_PARTS, self.parts, strict=True):
            part.save(folder / name)
        return {"sentences": self.sentences, "by_label": self.by_label, "size": self.size}

    @classmethod
    def _read(cls, folder: Path, description: stored.Description, task: Task) -> Self:
        sorter, judge = (Bundle.load(folder / name) for name in _PARTS)
        sentences, by_label = description["sentences"], description["by_label"]
        sizes = len(sorter.task.labels), len(task.labels)
        stored.require_fit((len(sentences), len(by_label)) == sizes, folder / _PARTS[0])
        places = tuple(map(tuple, by_label))
        return cls(task, sorter, judge, tuple(sentences), places, int(description["size"]))
