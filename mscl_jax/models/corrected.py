"""A model of any kind, with a linear correction that was learned from a few new rows."""

import dataclasses
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Self

import numpy as np
import safetensors.numpy

from mscl_jax.data.texts import Text
from mscl_jax.models import stored
from mscl_jax.models.composite import Composite
from mscl_jax.models.linear import LinearModel
from mscl_jax.models.predictor import Predicted
from mscl_jax.models.stored import StoredModel
from mscl_jax.networks.tasks.base import Task

_PARTS = "base", "words"


@dataclasses.dataclass(frozen=True)
class Corrected(Composite):
    """Its logits add up three maps: of the base's logits, of its features, and of n-grams."""

    kind = "corrected"

    base: StoredModel
    words: LinearModel  # It holds the bias too.
    by_logits: np.ndarray
    by_features: np.ndarray

    @property
    def parts(self) -> tuple[StoredModel, StoredModel]:
        return self.base, self.words

    def _with(self, *parts: Any) -> Self:
        return dataclasses.replace(self, base=parts[0], words=parts[1])

    def predict(self, texts: Iterable[Text], sets: Iterable[np.ndarray] = ()) -> Predicted:
        base, words = self.base.predict(texts := list(texts), sets), self.words.predict(texts)
        answers = self.joined(base.log_probabilities, base.features, words.features)
        return Predicted(answers, base.features)

    def joined(self, log_probabilities: Any, features: Any, by_words: Any) -> Any:
        logits = self.task.logits(log_probabilities) @ self.by_logits
        logits = logits + features @ self.by_features + by_words
        return self.calibrated(self.task.log_probabilities(logits))

    def limits(self) -> list[str]:
        return [*self.base.limits(), self.words.tokenizer.limit.replace("It", "Its correction", 1)]

    def _write(self, folder: Path) -> stored.Description:
        for name, part in zip(_PARTS, self.parts, strict=True):
            part.save(folder / name)
        maps = {"by_logits": self.by_logits, "by_features": self.by_features}
        stored.save_weights(maps, folder / stored.WEIGHTS)
        return {}

    @classmethod
    def _read(cls, folder: Path, description: stored.Description, task: Task) -> Self:
        from mscl_jax.models.loading import load_model  # The base may be of any kind.

        base, words = (load_model(folder / name) for name in _PARTS)
        maps = safetensors.numpy.load_file(folder / stored.WEIGHTS)
        fits = maps["by_logits"].shape == (len(base.task.labels), len(task.labels))
        stored.require_fit(fits and isinstance(words, LinearModel), folder)
        assert isinstance(words, LinearModel)
        return cls(task, base, words, maps["by_logits"], maps["by_features"])
