"""Prediction from Python. JAX is imported only for a model that needs it."""

import itertools
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from mscl_jax.core.errors import require, unknown
from mscl_jax.core.files import filling
from mscl_jax.core.hardware import Precision
from mscl_jax.core.process import share_gpus
from mscl_jax.core.storage import locate
from mscl_jax.data.examples import Example, Examples, Place
from mscl_jax.data.texts import Text
from mscl_jax.models.assessment import assess, pick_rows
from mscl_jax.models.explanations import MOST_WORDS, explain
from mscl_jax.models.input_tables import InputRows, options_for, read_rows
from mscl_jax.models.label_shift import Adapting
from mscl_jax.models.loading import load_model, ready
from mscl_jax.models.operating_point import with_min_precision
from mscl_jax.models.prediction_sets import cut_for, sets_of
from mscl_jax.models.stored import DESCRIPTION, StoredModel
from mscl_jax.reading.layouts.file_names import ONLY_DOMAIN
from mscl_jax.reading.python_values import frame_columns, table_of, texts_of
from mscl_jax.reading.tables.reading import open_table
from mscl_jax.reading.tables.table import TableOptions

Texts = Iterable[str] | Iterable[tuple[str, str]]


class Model:
    """A trained classifier, from `auto`, `fit`, `update` or `load`.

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

    def novelty(self, texts: Texts) -> np.ndarray:
        """How unlike every training text each is, from 0 to 1. A usual one has 0.5."""
        return self._bundle.novelty_gauge().scores(self._texts(texts))

    def evaluate(self, data: Any, threshold: float = 0.0, *, adapt: bool = False) -> dict[str, Any]:
        """What `mscl evaluate --json` prints: scores where there are labels, and an `estimate`.

        Args:
            data: A DataFrame, a dict of columns or a table's path, in which labels may be missing;
                or just texts.
            threshold: Adds the scores of abstaining below this confidence.
            adapt: First adjusts the model to each domain's texts.
        """
        return assess(self._bundle, self._rows(data), threshold, adapt)

    def pick(self, data: Any, count: int = 50, seed: int = 0) -> list[int]:
        """The positions of rows that are worth labelling, among those of `data` that have none.

        Args:
            data: A DataFrame or a dict of columns; or just texts.
            count: How many to pick.
            seed: For another draw.
        """
        require(not isinstance(data, str | os.PathLike), "For a file, use mscl evaluate --pick.")
        examples = self._rows(data).examples
        return [
            p.number for p in examples.places[pick_rows(self._bundle, examples, count, seed)[0]]
        ]

    def with_min_precision(self, precision: float, label: str = "") -> "Model":
        """A copy that gives `label`, by default the positive one, only where it is sure enough.

        It raises `UserError` if that precision cannot be promised on a new domain.
        """
        changed = with_min_precision(self._bundle, precision, label)
        return Model(changed, changed.evidence.operating_point, self._precision)

    def _rows(self, data: Any) -> InputRows:
        model, options = self._bundle, options_for(self._bundle, TableOptions())
        if isinstance(data, str | os.PathLike):
            with open_table(os.fspath(data), options) as table:
                return read_rows(model, table)
        columns = frame_columns(data) or data
        if isinstance(columns, Mapping):
            return read_rows(model, table_of(columns, options))
        places = (Place("The data", "row", number) for number in itertools.count())
        rows = zip(self._texts(data), places, strict=False)
        examples = Examples.of(Example(text, "", ONLY_DOMAIN, place=at) for text, at in rows)
        require(len(examples) > 0, "The data has no rows.")
        return InputRows(examples)

    @property
    def classes_(self) -> np.ndarray:
        return np.array(self.labels)

    def __sklearn_tags__(self) -> Any:
        """For scikit-learn's scorers. They take probabilities to be in the labels' sorted order."""
        from sklearn.utils import ClassifierTags, Tags, TargetTags

        if list(self.labels) != sorted(self.labels):
            return Tags(None, TargetTags(required=True))
        return Tags("classifier", TargetTags(required=True), classifier_tags=ClassifierTags())

    def embed(self, texts: Texts) -> np.ndarray:
        """z, or a shared/private model's shared vector: [texts, features]."""
        return self._predict(texts)[1]

    def _texts(self, texts: Texts) -> list[Text]:
        first, *second = self._bundle.pair_columns or [""]
        return texts_of(texts, bool(second), [first or self._bundle.text_column, *second])

    def _predict(self, texts: Texts, adapt: bool = False) -> tuple[np.ndarray, np.ndarray]:
        listed = self._texts(texts)
        predictor = Adapting.of(self._bundle) if adapt else self._bundle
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
        precision: float32, bfloat16, float16 or int8. By default, the fastest float that the
            device has, or int8 on a CPU if the model was fitted so.

    Example:
        ```python
        model = mscl_jax.load("runs/reviews")
        ```
    """
    return Model(load_model(locate(os.fspath(folder))), precision=precision)
