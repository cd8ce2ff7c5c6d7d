"""Learns a linear correction of a model from a few rows. It needs nothing of the old ones."""

import dataclasses
from typing import TYPE_CHECKING, Self

import numpy as np

from mscl_jax.data.ngram_hashing import NgramTokenizer
from mscl_jax.fitting.logistic import DenseWeights, Prior, solve
from mscl_jax.models.corrected import Corrected
from mscl_jax.models.linear import IDF, LinearModel, count_rows, tf_idf
from mscl_jax.models.predictor import Predicted
from mscl_jax.models.stored import StoredModel
from mscl_jax.networks.tasks.base import Task

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_MOST_BUCKETS, _MOST_WEIGHTS, _MOST_LANDMARKS = 2**17, 2**24, 1500
# How far each part may move a logit before any row is seen, as a standard deviation.
_BY_FEATURES, _BY_WORDS, _BY_BIAS, _BY_FACTOR = 0.8, 2.5, 0.3, 0.5


@dataclasses.dataclass(frozen=True)
class Clues:
    """All that a correction reads of some rows, side by side: logits, features and n-grams."""

    vectors: np.ndarray
    deviations: np.ndarray  # Of each column's weights.
    bounds: tuple[int, int]  # Between those three parts.
    tokenizer: NgramTokenizer
    idf: np.ndarray
    # A few rows span few directions among the n-grams, so those directions stand in for them.
    landmarks: "csr_array"
    directions: np.ndarray  # [landmarks, directions]

    @classmethod
    def of(cls, task: Task, texts: np.ndarray, predicted: Predicted) -> Self:
        from scipy import sparse

        buckets = min(_MOST_BUCKETS, _MOST_WEIGHTS // len(task.labels))
        tokenizer = NgramTokenizer([3, 4], [1, 2], buckets, 2000)
        counts = sparse.vstack([*count_rows(tokenizer, texts)], "csr")
        idf = 1 + np.log((1 + len(texts)) / (1 + np.bincount(counts.indices, minlength=buckets)))
        words = tf_idf(counts, idf, tokenizer.first_word_id)
        chosen = np.random.default_rng(0).permutation(len(texts))[:_MOST_LANDMARKS]
        likeness = (words @ words[chosen].T).toarray().astype(float)
        sizes, axes = np.linalg.eigh(likeness[chosen])
        directions = axes[:, sizes > 1e-3] / np.sqrt(sizes[sizes > 1e-3])

        logits, features = task.logits(predicted.log_probabilities), predicted.features
        spreads = features.std(axis=0)
        spreads = np.maximum(spreads, np.median(spreads) / 2 + 1e-3)
        deviations = [
            np.zeros(logits.shape[1]),
            _BY_FEATURES / np.sqrt(len(spreads)) / spreads,
            np.full(directions.shape[1], _BY_WORDS),
        ]
        return cls(
            np.hstack([logits, features, likeness @ directions]),
            np.concatenate(deviations),
            (logits.shape[1], logits.shape[1] + len(spreads)),
            tokenizer,
            idf,
            words[chosen],
            directions,
        )

    def solved(
        self, task: Task, rows: np.ndarray, marks: np.ndarray, shares: np.ndarray, start: np.ndarray
    ) -> DenseWeights:
        """From those rows. `start` maps the old logits to the new before anything is learned."""
        kernel = np.pad(start, [(0, self.vectors.shape[1] - len(start)), (0, 0)])
        begun = {"kernel": kernel, "bias": np.zeros(start.shape[1])}
        prior = Prior(self.deviations, _BY_BIAS, begun, keeps_sign=True, factor=_BY_FACTOR)
        return solve(task, self.vectors[rows], marks[rows], shares[rows], prior)

    def logits(self, weights: DenseWeights, rows: np.ndarray) -> np.ndarray:
        return self.vectors[rows] @ weights["kernel"] + weights["bias"]

    def model(self, base: StoredModel, task: Task, weights: DenseWeights) -> Corrected:
        by_logits, by_features, by_directions = np.split(weights["kernel"], self.bounds)
        by_words = self.landmarks.T @ (self.directions @ by_directions)
        more = {"bias": weights["bias"], IDF: self.idf}
        words = LinearModel.of(task, self.tokenizer, by_words, **more)
        return Corrected(task, as_part(base), words, by_logits, by_features)


def as_part(model: StoredModel) -> StoredModel:
    """Without what only a whole model needs."""
    return dataclasses.replace(
        model, held_out=None, known_words=None, novelty=None, set_cuts=(), profile=None
    )
