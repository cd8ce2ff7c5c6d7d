"""Training and prediction from Python."""

import contextlib
import os
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from mscl_jax.config.loading import configure
from mscl_jax.config.root import Config
from mscl_jax.data.examples import Examples
from mscl_jax.data.labelled import ONLY_DOMAIN, labelled_examples
from mscl_jax.data.python_values import table_of, texts_of
from mscl_jax.errors import require, unknown
from mscl_jax.inference.label_shift import Adapting
from mscl_jax.inference.loading import load_model
from mscl_jax.inference.stored import DESCRIPTION, StoredModel
from mscl_jax.pipeline.inputs import GivenExamples
from mscl_jax.runs.results import Results
from mscl_jax.runtime.devices import data_mesh
from mscl_jax.runtime.files import filling
from mscl_jax.runtime.hardware import Precision
from mscl_jax.runtime.process import share_gpus
from mscl_jax.runtime.storage import locate

Texts = Iterable[str] | Iterable[tuple[str, str]]


class Model:
    """A trained classifier, from `fit` or `load`.

    Example:
        labels = mscl_jax.load("runs/reviews").predict(["Never again."], threshold=0.8)
    """

    def __init__(
        self, bundle: StoredModel, results: Results | None = None, precision: str = "auto"
    ) -> None:
        if precision not in list(Precision):
            raise unknown("precision", precision, map(str, Precision))
        self._bundle, self._precision = bundle.on(data_mesh(), Precision(precision)), precision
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

    def embed(self, texts: Texts) -> np.ndarray:
        """z, or a shared/private model's shared vector: [texts, features]."""
        return self._predict(texts)[1]

    def _predict(self, texts: Texts, adapt: bool = False) -> tuple[np.ndarray, np.ndarray]:
        listed = texts_of(texts, bool(self._bundle.pair_columns))
        predictor = Adapting.of(self._bundle, self._bundle.profile) if adapt else self._bundle
        predicted = predictor.predict(listed or [""])
        return predicted.log_probabilities[: len(listed)], predicted.features[: len(listed)]

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Writes the model to a new or empty folder."""
        with filling(Path(folder).expanduser().resolve(), last=DESCRIPTION) as scratch:
            self._bundle.save(scratch)


def _in_worker(bundle: StoredModel, results: Results | None, precision: str) -> Model:
    share_gpus()
    return Model(bundle, results, precision)


def load(folder: str | os.PathLike[str], precision: str = "auto") -> Model:
    """Opens a saved model.

    Args:
        folder: A `model/` folder, or the run that holds one; local or at a gs:// address.
        precision: float32, bfloat16 or float16. By default, the fastest that the device has.

    Example:
        model = mscl_jax.load("runs/reviews")
    """
    return Model(load_model(locate(os.fspath(folder))), precision=precision)


def fit(
    config: Config | str = "custom",
    data: Any = None,
    *,
    settings: dict[str, Any] | None = None,
    workdir: str | os.PathLike[str] | None = None,
) -> Model:
    """Trains a classifier.

    Args:
        config: A `Config`, a config file, or the name of a shipped one.
        data: A DataFrame or a dict of columns, in place of the config's own data.
        settings: New values for the config's fields, by their dotted names.
        workdir: Where to keep the run, so that it resumes. By default nothing is kept.

    Example:
        model = mscl_jax.fit("custom", frame, settings={"data.target": "hotels"})
    """
    config = configure(config, settings or {})
    return fit_examples(config, None if data is None else examples_of(data, config), workdir)


def examples_of(data: Any, config: Config) -> Examples:
    parts = [(table_of(data, config.data.table_options()), ONLY_DOMAIN, "")]
    examples = labelled_examples(parts, config.data.case_sensitive_names, config.data.label_map)
    require(len(examples) > 0, "The data has no rows.")
    return examples


def fit_examples(
    config: Config, examples: Examples | None, workdir: str | os.PathLike[str] | None = None
) -> Model:
    """Without `examples`, it reads the config's own data."""
    from mscl_jax.pipeline.running import run  # Orbax is slow to import, and prediction needs none.

    inputs = None
    if examples is not None:
        config.data.corpus, config.data.path = "", "(given in Python)"
        inputs = GivenExamples(examples)

    with contextlib.ExitStack() as stack:
        name = os.fspath(workdir or stack.enter_context(tempfile.TemporaryDirectory()))
        results = run(config, folder := locate(name), inputs)
        return Model(load_model(folder), results)
