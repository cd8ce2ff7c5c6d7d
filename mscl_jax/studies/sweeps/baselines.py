"""What a neural model has to beat: the commonest label, and a linear model on TF-IDF features."""

import dataclasses
from collections.abc import Iterable
from typing import Any, Self

import numpy as np

from mscl_jax.config.loading import configure
from mscl_jax.config.root import Config
from mscl_jax.data.examples import Examples
from mscl_jax.data.labels import count_names
from mscl_jax.data.splits import Splits
from mscl_jax.data.texts import Text
from mscl_jax.encoders.base import reads_characters
from mscl_jax.fitting.fit import fit
from mscl_jax.fitting.results import Scored, scored
from mscl_jax.models.predictor import Predicted
from mscl_jax.networks.tasks.base import Task
from mscl_jax.networks.tasks.choosing import task_for

BASELINE = "TF-IDF"
_MOST_WEIGHTS = 2**25  # Of an n-gram model.


def ngram_settings(rows: Examples) -> dict[str, Any]:
    buckets = min(2**20, _MOST_WEIGHTS // len(count_names(rows.labels)))
    return {"method": "erm", "encoder.name": "ngrams", "ngrams.buckets": buckets}


def tf_idf_settings(rows: Examples, by_characters: bool = False) -> dict[str, Any]:
    lengths = {"ngrams.characters": "1,2,3", "ngrams.words": ""} if by_characters else {}
    settings = {"ngrams.training": "svm", "ngrams.characters": "", "ngrams.cost": 1.0}
    return ngram_settings(rows) | settings | lengths


def score_baselines(splits: Splits, config: Config) -> dict[str, Scored]:
    """Each baseline's scores, laid out like a run's results."""
    task, settings = (
        task_for(splits.task, config.data),
        tf_idf_settings(splits.train, reads_characters(config.encoder)),
    )
    linear = fit(configure(Config(data=config.data), settings), splits.train, splits.validation)
    majority = _Constant(task, task.commonest_logits(splits.train.labels))
    return {
        "majority": _without_confidence(scored(majority, splits)),
        BASELINE: scored(linear, splits),
    }


def _without_confidence(scores: Any) -> Any:
    """The commonest label's logits are no probabilities."""
    if not isinstance(scores, dict):
        return scores
    blank = {"loss": None, "calibration_error": None} if isinstance(scores.get("n"), int) else {}
    return {name: _without_confidence(value) for name, value in scores.items()} | blank


@dataclasses.dataclass(frozen=True)
class _Constant:
    """A `Predictor`."""

    task: Task
    logits: np.ndarray

    def predict(self, texts: Iterable[Text], sets: Iterable[np.ndarray] = ()) -> Predicted:
        logits = np.array([self.logits for _ in texts])
        return Predicted(self.task.log_probabilities(logits), logits)

    def settled_on(self, chunks: Iterable[list[Text]]) -> Self:
        return self
