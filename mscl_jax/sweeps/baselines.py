"""What a neural model has to beat: the commonest label, and a linear model on TF-IDF features."""

import contextlib
import dataclasses
import functools
import re
from collections.abc import Callable, Iterable
from typing import Any, Self

import numpy as np

from mscl_jax.config.root import Config
from mscl_jax.data.examples import Examples
from mscl_jax.data.splits import Splits
from mscl_jax.data.texts import Pair, Text, sides
from mscl_jax.encoders.base import reads_characters
from mscl_jax.inference.predictor import Predicted
from mscl_jax.runs.results import Scored, scored
from mscl_jax.tasks.base import Task
from mscl_jax.tasks.choosing import task_for

_MOST_FEATURES = 200_000


def score_baselines(splits: Splits, config: Config) -> dict[str, Scored]:
    """Each baseline's scores, laid out like a run's results."""
    task, train = task_for(splits.task, config.data), splits.train
    constant = task.commonest_logits(train.labels)
    predictors = {"majority": _Baseline(task, lambda texts: np.tile(constant, (len(texts), 1)))}
    with contextlib.suppress(ValueError):  # The texts may hold no word.
        predictors["TF-IDF"] = _linear_baseline(task, _features(config), train, splits.validation)

    return {name: _without_confidence(scored(p, splits)) for name, p in predictors.items()}


def _features(config: Config) -> Any:
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.pipeline import make_union

    grams: dict[str, Any] = {"ngram_range": (1, 2)}
    if reads_characters(config.encoder):
        grams = {"analyzer": "char", "ngram_range": (1, 3)}
    tfidf = functools.partial(TfidfVectorizer, sublinear_tf=True, max_features=_MOST_FEATURES)
    if not config.data.pair_column:
        return tfidf(**grams)

    def side(number: int) -> Any:
        return tfidf(preprocessor=lambda pair: sides(pair)[number].lower(), **grams)

    def overlap(pair: Pair) -> list[str]:
        """The second text's words, each marked by whether the first has it too."""
        first, second = (re.findall(r"\w+", text.lower()) for text in sides(pair))
        return [name for word in second for name in [f"{word in first}", f"{word in first} {word}"]]

    return make_union(side(0), side(1), tfidf(analyzer=overlap))


def _linear_baseline(
    task: Task, features: Any, train: Examples, validation: Examples
) -> "_Baseline":
    from sklearn.svm import LinearSVC

    rows, targets = features.fit_transform(train.texts), task.encode(train.labels)
    if not task.is_multi_label:
        machine, marks = LinearSVC(random_state=0).fit(rows, targets), np.eye(len(task.labels))
        return _Baseline(task, lambda texts: marks[machine.predict(features.transform(texts))])

    def scorer(truth: np.ndarray) -> Callable[[Any], np.ndarray]:
        if len(set(known := truth[truth >= 0])) < 2:
            return lambda given: np.full(given.shape[0], 1.0 if known.any() else -1.0)
        return LinearSVC(random_state=0).fit(rows[truth >= 0], known).decision_function

    scorers = list(map(scorer, targets.T))

    def logits(texts: list[Text]) -> np.ndarray:
        given = features.transform(texts)
        return np.stack([score(given) for score in scorers], axis=1)

    # It gets its thresholds as a neural model does.
    untuned = _Baseline(task, logits)
    predicted = untuned.predict(validation.texts).log_probabilities
    tuned = task.with_fitted_thresholds(predicted, task.encode(validation.labels))
    return dataclasses.replace(untuned, task=tuned)


def _without_confidence(scores: Any) -> Any:
    """A baseline's logits are no probabilities."""
    if not isinstance(scores, dict):
        return scores
    blank = {"loss": None, "calibration_error": None} if isinstance(scores.get("n"), int) else {}
    return {name: _without_confidence(value) for name, value in scores.items()} | blank


@dataclasses.dataclass(frozen=True)
class _Baseline:
    """A `Predictor`."""

    task: Task
    logits: Callable[[list[Text]], np.ndarray]

    def predict(self, texts: Iterable[Text], sets: Iterable[np.ndarray] = ()) -> Predicted:
        logits = self.logits(list(texts))
        return Predicted(self.task.log_probabilities(logits), logits)

    def settled_on(self, chunks: Iterable[list[Text]]) -> Self:
        return self
