"""A linear model on hashed n-grams. It predicts on the host, with one sparse product."""

import dataclasses
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np
import safetensors.numpy

from mscl_jax.core import deadline
from mscl_jax.data.ngram_hashing import NgramTokenizer
from mscl_jax.data.texts import Text
from mscl_jax.models import stored
from mscl_jax.models.predictor import Predicted
from mscl_jax.models.reach import reach_of
from mscl_jax.networks.tasks.base import Task

if TYPE_CHECKING:
    from scipy.sparse import csr_array


LEVELS = 255
IDF = "rarities"  # The stored name of the inverse document frequencies.


def count_rows(tokenizer: NgramTokenizer, texts: Iterable[Text]) -> Iterator["csr_array"]:
    """[texts, buckets], a few texts at a time."""
    from scipy.sparse import csr_array

    for ids, lengths in tokenizer.chunks(texts):
        deadline.check()
        # One sort of all the texts' ids is several times faster than SciPy's, row by row.
        shape = len(lengths), tokenizer.buckets
        offsets = np.arange(shape[0] + 1, dtype=np.min_scalar_type(shape[0] * shape[1])) * shape[1]
        keys = offsets[:-1].repeat(lengths) + ids.astype(offsets.dtype)
        keys, counts = np.unique(keys, return_counts=True)
        bounds = keys.searchsorted(offsets).astype(np.int32)
        columns = (keys - offsets[:-1].repeat(np.diff(bounds))).astype(np.int32)
        yield csr_array((counts.astype(np.float32), columns, bounds), shape)


def presence(counts: "csr_array") -> "csr_array":
    """In place. Naive Bayes travels better if a repeated n-gram counts once."""
    counts.data[:] = 1
    return counts


def tf_idf(counts: "csr_array", idf: np.ndarray, first_word_id: int) -> "csr_array":
    """In place. A row's words have length 1, and so have its characters, which are far more."""
    values = (1 + np.log(counts.data)) * idf[counts.indices]
    rows = np.arange(counts.shape[0]).repeat(np.diff(counts.indptr))
    parts = 2 * rows + (counts.indices >= first_word_id)
    lengths = np.sqrt(np.bincount(parts, values**2))
    counts.data = (values / np.maximum(lengths, 1e-12)[parts]).astype(np.float32)
    return counts


def _to_bytes(weights: np.ndarray) -> dict[str, np.ndarray]:
    """Each n-gram's weights as 256 levels, from its least to its greatest."""
    least, spread = weights.min(axis=1, keepdims=True), np.ptp(weights, axis=1, keepdims=True)
    levels = np.rint((weights - least) * (LEVELS / np.where(spread, spread, 1)))
    return {
        "levels": levels.astype(np.uint8),
        "least": least.astype("f2"),
        "spread": spread.astype("f2"),
    }


def _from_bytes(parts: dict[str, np.ndarray]) -> np.ndarray:
    weights = parts["levels"] * (parts["spread"].astype(np.float32) / LEVELS)
    return np.add(weights, parts["least"], out=weights)


@dataclasses.dataclass(frozen=True)
class LinearModel(stored.StoredModel):
    kind = "linear"

    stored_task: Task
    tokenizer: NgramTokenizer
    arrays: dict[str, np.ndarray]  # As they are saved. With `IDF`, it reads TF-IDF weights.
    weights: np.ndarray  # [buckets, classes]

    @classmethod
    def of(
        cls, task: Task, tokenizer: NgramTokenizer, weights: np.ndarray, **more: np.ndarray
    ) -> Self:
        """Rounded at once, so that it is scored as it will be saved."""
        arrays = _to_bytes(weights) | {
            name: values.astype(np.float32) for name, values in more.items()
        }
        return cls(task, tokenizer, arrays, _from_bytes(arrays))

    @property
    def task(self) -> Task:
        return self.stored_task

    def with_task(self, task: Task) -> Self:
        return dataclasses.replace(self, stored_task=task)

    def predict(self, texts: Iterable[Text], sets: Iterable[np.ndarray] = ()) -> Predicted:
        logits = np.concatenate([self._logits(rows) for rows in count_rows(self.tokenizer, texts)])
        return Predicted(self.calibrated(self.task.log_probabilities(logits)), logits)

    def _logits(self, counts: "csr_array") -> np.ndarray:
        bias = self.arrays["bias"]
        if (idf := self.arrays.get(IDF)) is not None:
            return tf_idf(counts, idf, self.tokenizer.first_word_id) @ self.weights + bias
        # Naive Bayes takes overlapping n-grams as independent, and so is too sure of long texts.
        divisors = np.sqrt(np.maximum(np.diff(counts.indptr), 1), dtype=np.float32)
        return (presence(counts) @ self.weights + bias) / divisors[:, None]

    def limits(self) -> list[str]:
        return [self.tokenizer.limit]

    def reach(self, text: str) -> tuple[int, int]:
        return reach_of(self.tokenizer, text)

    def _write(self, folder: Path) -> stored.Description:
        stored.save_weights(self.arrays, folder / stored.WEIGHTS)
        return {"tokenizer": self.tokenizer.settings()}

    @classmethod
    def _read(cls, folder: Path, description: stored.Description, task: Task) -> Self:
        tokenizer = NgramTokenizer(**description["tokenizer"])
        arrays = safetensors.numpy.load_file(folder / stored.WEIGHTS)
        stored.require_fit(arrays["levels"].shape == (tokenizer.buckets, len(task.labels)), folder)
        return cls(task, tokenizer, arrays, _from_bytes(arrays))
