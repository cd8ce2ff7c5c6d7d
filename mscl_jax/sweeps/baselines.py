"""What a neural model has to beat: the commonest label, and a linear model on TF-IDF features."""

import contextlib
import dataclasses
from collections.abc import Iterable
from typing import Any, Self

import numpy as np

from mscl_jax.config.root import Config
from mscl_jax.data.splits import Splits
from mscl_jax.encoders.base import reads_characters
from mscl_jax.inference.evaluation import score_all, score_domains
from mscl_jax.inference.predictor import Predicted
from mscl_jax.runs.results import Scored
from mscl_jax.tasks.base import Scores, Task
from mscl_jax.tasks.single_label import SingleLabel

_MOST_FEATURES = 200_000


def score_baselines(splits: Splits, config: Config) -> dict[str, Scored]:
    """Each baseline's scores, laid out like a run's results."""
    from sklearn.dummy import DummyClassifier
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.pipeline import make_pipeline
    from sklearn.svm import LinearSVC

    grams = {"analyzer": "char", "ngram_range": (1, 3)}
    features = TfidfVectorizer(
        sublinear_tf=True,
        max_features=_MOST_FEATURES,
        **(grams if reads_characters(config.encoder) else {"ngram_range": (1, 2)}),
    )
    task, train = _WithoutConfidence.of(splits.task, config.data.positive_label), splits.train
    labels = task.encode(train.labels)
    models = {"majority": DummyClassifier().fit(train.texts, labels)}
    with contextlib.suppress(ValueError):  # The texts hold no word.
        linear = make_pipeline(features, LinearSVC(random_state=0))
        models["TF-IDF"] = linear.fit(train.texts, labels)

    def scored(model: Any) -> Scored:
        votes = _Votes(task, model)
        return {
            "validation": score_all(votes, splits.validation),
            "source_test": score_domains(votes, splits.source_test),
            "targets": score_domains(votes, splits.targets),
        }

    return {name: scored(model) for name, model in models.items()}


class _WithoutConfidence(SingleLabel):
    def score(self, labels: np.ndarray, log_probabilities: np.ndarray) -> Scores:
        return {**super().score(labels, log_probabilities), "loss": None, "calibration_error": None}


@dataclasses.dataclass(frozen=True)
class _Votes:
    """A scikit-learn classifier as a `Predictor`."""

    task: Task
    model: Any

    def predict(self, texts: Iterable[str], sets: Iterable[np.ndarray] = ()) -> Predicted:
        votes = np.eye(len(self.task.labels))[self.model.predict(texts)]
        return Predicted(votes, votes)

    def settled_on(self, chunks: Iterable[list[str]]) -> Self:
        return self
