"""Prediction from Python. JAX is imported only for a model that needs it."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from mscl_jax.core.errors import require, unknown
from mscl_jax.core.files import filling
from mscl_jax.core.hardware import Precision
from mscl_jax.core.process import share_gpus
from mscl_jax.core.storage import locate
from mscl_jax.data.texts import Text
from mscl_jax.models.explanations import MOST_WORDS, explain
from mscl_jax.models.label_shift import Adapting
from mscl_jax.models.loading import load_model, ready
from mscl_jax.models.prediction_sets import cut_for, sets_of
from mscl_jax.models.stored import DESCRIPTION, StoredModel
from mscl_jax.reading.python_values import texts_of

Texts = Iterable[str] | Iterable[tuple[str, str]]


class Model:
    """A trained classifier, from `auto`, `fit` or `load`.

    Example:
        ```python
        labels = mscl_jax.load("runs/reviews").predict(["Never again."], threshold=0.8)
        ```
    """

    def __init__(self, bundle: StoredModel, results: Any = None, precision: str = "auto") -> None:
        if precision not in list(Precision):
            raise unknown("precision", precision, map(str, Precision))
        self._bundle, self._precision = ready(bundle, Precision(precision)), precision
        self.results = results  # What `results.json` holds; None for a model that was loaded.

    def __reduce__(self) -> tuple[Any, ...]:
        """For scikit-learn's worker processes. A copied array would forget its mesh."""
        return _in_worker, (self._bundle.on_host(), self.results, self._precision)

    @property
    def labels(self) -> tuple[str, ...]:
        return self._bundle.task.labels

    def predict(self, texts: Texts, threshold: float = 0.0, *, adapt: bool = False) -> list[Any]:
        """Each text's label, or its list of labels if the model gives several.

        Args:
            texts: Strings, in a list, an array, a column or a DataFrame of one column. For a
                model of pairs: tuples of two strings, or an array or a DataFrame of two columns.
            threshold: The answer is None where the confidence is below this.
            adapt: Takes the texts as one new domain, and first adjusts the model to them.
        """
        require(0 <= threshold <= 1, "threshold must be from 0 to 1.")
        return self._bundle.task.decide(self._predict(texts, adapt)[0], threshold)[0]

    def predict_proba(self, texts: Texts, *, adapt: bool = False) -> np.ndarray:
        """Calibrated probabilities: [texts, labels]."""
        return np.exp(self._predict(texts, adapt)[0])

    def predict_sets(self, texts: Texts, coverage: float = 0.9) -> list[list[str]]:
        """For each text, the labels that cannot be ruled out, likeliest first.

        Args:
            texts: As for `predict`.
            coverage: The share of the sets that should hold the true label, up to 0.995.
        """
        cut = cut_for(self._bundle.set_cuts, coverage)
        return sets_of(self._bundle.task, self._predict(texts)[0], cut)

    def explain(self, texts: Texts, words: int = MOST_WORDS) -> list[list[tuple[str, float]]]:
        """For each text, the words that speak for its answer, strongest first.

        Args:
            texts: As for `predict`.
            words: The most to give for a text.

        Returns:
            Pairs of a word and how far the answer's log-odds fall when it is deleted.
        """
        require(words > 0, "words must be 1 or more.")
        return explain(self._bundle, self._texts(texts), words)

    def embed(self, texts: Texts) -> np.ndarray:
        """z, or a shared/private model's shared vector: [texts, features]."""
        return self._predict(texts)[1]

    def _texts(self, texts: Texts) -> list[Text]:
        pair_columns = self._bundle.pair_columns
        return texts_of(texts, bool(pair_columns), pair_columns or [self._bundle.text_column])

    def _predict(self, texts: Texts, adapt: bool = False) -> tuple[np.ndarray, np.ndarray]:
        listed = self._texts(texts)
        predictor = Adapting.of(self._bundle, self._bundle.profile) if adapt else self._bundle
        predicted = predictor.predict(listed or [""])
        return predicted.log_probabilities[: len(listed)], predicted.features[: len(listed)]

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Writes the model to a new or empty folder."""
        with filling(Path(folder).expanduser().resolve(), last=DESCRIPTION) as scratch:
            self._bundle.save(scratch)


def _in_worker(bundle: StoredModel, results: Any, precision: str) -> Model:
    share_gpus()
    return Model(bundle, results, precision)


def load(folder: str | os.PathLike[str], precision: str = "auto") -> Model:
    """Opens a saved model.

    Args:
        folder: A `model/` folder, the run that holds one, or an ONNX export; local or at gs://.
        precision: float32, bfloat16 or float16. By default, the fastest that the device has.

    Example:
        ```python
        model = mscl_jax.load("runs/reviews")
        ```
    """
    return Model(load_model(locate(os.fspath(folder))), precision=precision)
