"""A model of any kind, with a linear correction that was learned from a few new rows."""

import dataclasses
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import safetensors.numpy

from mscl_jax.core.hardware import Precision
from mscl_jax.data.texts import Text
from mscl_jax.models import stored
from mscl_jax.models.linear import LinearModel
from mscl_jax.models.predictor import Predicted
from mscl_jax.models.reach import farthest
from mscl_jax.models.stored import StoredModel
from mscl_jax.networks.tasks.base import Task

if TYPE_CHECKING:
    from jax.sharding import Mesh

_PARTS = "base", "words"


@dataclasses.dataclass(frozen=True)
class Corrected(StoredModel):
    """Its logits add up three maps: of the base's logits, of its features, and of n-grams."""

    kind = "corrected"

    stored_task: Task  # It may have more labels than the base's.
    base: StoredModel
    words: LinearModel  # It holds the bias too.
    by_logits: np.ndarray
    by_features: np.ndarray

    @property
    def task(self) -> Task:
        return self.stored_task

    @property
    def parts(self) -> tuple[StoredModel, StoredModel]:
        return self.base, self.words

    def with_task(self, task: Task) -> Self:
        return dataclasses.replace(self, stored_task=task)

    def _with_base(self, change: Callable[[StoredModel], StoredModel]) -> Self:
        return dataclasses.replace(self, base=change(self.base))

    def predict(self, texts: Iterable[Text], sets: Iterable[np.ndarray] = ()) -> Predicted:
        base, words = self.base.predict(texts := list(texts), sets), self.words.predict(texts)
        answers = self.joined(base.log_probabilities, base.features, words.features)
        return Predicted(answers, base.features)

    def joined(self, log_probabilities: Any, features: Any, by_words: Any) -> Any:
        logits = self.task.logits(log_probabilities) @ self.by_logits
        logits = logits + features @ self.by_features + by_words
        return self.calibrated(self.task.log_probabilities(logits))

    def settled_on(self, chunks: Iterable[list[Text]]) -> Self:
        return self._with_base(lambda base: base.settled_on(chunks))

    @property
    def uses_devices(self) -> bool:
        return self.base.uses_devices

    @property
    def is_fitted_in_int8(self) -> bool:
        return self.base.is_fitted_in_int8

    def limits(self) -> list[str]:
        return [*self.base.limits(), self.words.tokenizer.limit.replace("It", "Its correction", 1)]

    def reach(self, text: str) -> tuple[int, int]:
        return farthest(part.reach(text) for part in self.parts)

    def on(self, mesh: "Mesh", precision: Precision = Precision.AUTO) -> Self:
        return self._with_base(lambda base: base.on(mesh, precision))

    def on_host(self) -> Self:
        return self._with_base(lambda base: base.on_host())

    def without_weights(self) -> Self:
        return self._with_base(lambda base: base.without_weights())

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
