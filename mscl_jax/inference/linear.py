"""A linear model on hashed n-grams. It predicts on the host, with one sparse product."""

import dataclasses
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np
import safetensors.numpy

from mscl_jax.data.ngram_hashing import NgramTokenizer
from mscl_jax.data.texts import Text
from mscl_jax.inference import stored
from mscl_jax.inference.predictor import Predicted
from mscl_jax.inference.reach import reach_of
from mscl_jax.runtime import deadline
from mscl_jax.tasks.base import Task

if TYPE_CHECKING:
    from scipy.sparse import csr_array

    from mscl_jax.inference.exporters.graph_inputs import GraphInputs
    from mscl_jax.ops.onnx_graph import Value

_LEVELS = 255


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


def tf_idf(counts: "csr_array", rarities: np.ndarray, first_word_id: int) -> "csr_array":
    """In place. A row's words have length 1, and so have its characters, which are far more."""
    values = (1 + np.log(counts.data)) * rarities[counts.indices]
    rows = np.arange(counts.shape[0]).repeat(np.diff(counts.indptr))
    parts = 2 * rows + (counts.indices >= first_word_id)
    lengths = np.sqrt(np.bincount(parts, values**2))
    counts.data = (values / np.maximum(lengths, 1e-12)[parts]).astype(np.float32)
    return counts


def _to_bytes(weights: np.ndarray) -> dict[str, np.ndarray]:
    """Each n-gram's weights as 256 levels, from its least to its greatest."""
    least, spread = weights.min(axis=1, keepdims=True), np.ptp(weights, axis=1, keepdims=True)
    levels = np.rint((weights - least) * (_LEVELS / np.where(spread, spread, 1)))
    return {
        "levels": levels.astype(np.uint8),
        "least": least.astype("f2"),
        "spread": spread.astype("f2"),
    }


def _from_bytes(parts: dict[str, np.ndarray]) -> np.ndarray:
    weights = parts["levels"] * (parts["spread"].astype(np.float32) / _LEVELS)
    return np.add(weights, parts["least"], out=weights)


@dataclasses.dataclass(frozen=True)
class LinearModel(stored.StoredModel):
    kind = "linear"

    own_task: Task
    tokenizer: NgramTokenizer
    arrays: dict[str, np.ndarray]  # As they are saved. With `rarities`, it reads TF-IDF weights.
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
        return self.own_task

    def with_task(self, task: Task) -> Self:
        return dataclasses.replace(self, own_task=task)

    def predict(self, texts: Iterable[Text], sets: Iterable[np.ndarray] = ()) -> Predicted:
        logits = np.concatenate([self._logits(rows) for rows in count_rows(self.tokenizer, texts)])
        return Predicted(self._calibrated(self.task.log_probabilities(logits)), logits)

    def _logits(self, counts: "csr_array") -> np.ndarray:
        bias = self.arrays["bias"]
        if (rarities := self.arrays.get("rarities")) is not None:
            return tf_idf(counts, rarities, self.tokenizer.first_word_id) @ self.weights + bias
        # Naive Bayes takes overlapping n-grams as independent, and so is too sure of long texts.
        doubts = np.sqrt(np.maximum(np.diff(counts.indptr), 1), dtype=np.float32)
        return (presence(counts) @ self.weights + bias) / doubts[:, None]

    def limits(self) -> list[str]:
        return [self.tokenizer.limit]

    def reach(self, text: str) -> tuple[int, int]:
        return reach_of(self.tokenizer, text)

    def graph(self, inputs: "GraphInputs") -> tuple["Value", "Value"]:
        graph, arrays, buckets = inputs.graph, self.arrays, self.tokenizer.buckets
        ids, mask = inputs.ids_for(self.tokenizer)
        keys = graph.arange(count := ids.size(0))[:, None] * buckets + ids
        # One more key, of a row that is dropped, since `Unique` cannot take an empty list.
        listed = graph.concatenate(
            [graph.op("Compress", keys, mask.reshape(-1)), (count * buckets)[None]]
        )
        keys, counts = graph.unique_counts(listed)
        rows, columns = keys // buckets, keys % buckets

        def looked_up(name: str) -> "Value":
            return graph.constant(arrays[name]).take(columns).astype(np.float32)

        def summed(values: "Value", size: int) -> "Value":
            return graph.segment_sum(values, rows, count + 1, size)[:-1]

        weights = looked_up("levels") * (looked_up("spread") / _LEVELS) + looked_up("least")
        if "rarities" in arrays:
            values = ((1 + graph.log(counts.astype(np.float32))) * looked_up("rarities"))[:, None]
            parts = 2 * rows + (columns >= self.tokenizer.first_word_id).astype(np.int64)
            lengths = graph.sqrt(graph.segment_sum(values * values, parts, 2 * count + 2, 1))
            values /= graph.maximum(lengths, 1e-12).take(parts)
            logits = summed(values * weights, len(self.task.labels)) + arrays["bias"]
        else:
            distinct = summed((counts > 0).astype(np.float32)[:, None], 1)
            logits = summed(weights, len(self.task.labels)) + arrays["bias"]
            logits /= graph.sqrt(graph.maximum(distinct, 1))
        return self._calibrated(self.task.log_probabilities(logits)), logits

    def _write(self, folder: Path) -> stored.Description:
        stored.save_weights(self.arrays, folder / stored.WEIGHTS)
        return {"tokenizer": self.tokenizer.settings()}

    @classmethod
    def _read(cls, folder: Path, description: stored.Description, task: Task) -> Self:
        tokenizer = NgramTokenizer(**description["tokenizer"])
        arrays = safetensors.numpy.load_file(folder / stored.WEIGHTS)
        stored.require_fit(arrays["levels"].shape == (tokenizer.buckets, len(task.labels)), folder)
        return cls(task, tokenizer, arrays, _from_bytes(arrays))
