"""Training and prediction from Python."""

import contextlib
import dataclasses
import os
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import jax
import numpy as np

from mscl_jax.config.loading import configure
from mscl_jax.config.root import Config
from mscl_jax.data.examples import Examples
from mscl_jax.data.labelled import ONLY_DOMAIN, labelled_rows
from mscl_jax.data.tables.table import Table, cell_text
from mscl_jax.errors import require
from mscl_jax.inference.bundle import Bundle
from mscl_jax.pipeline.inputs import GivenExamples
from mscl_jax.runs.results import Results
from mscl_jax.runtime.devices import data_mesh
from mscl_jax.runtime.storage import locate


class Model:
    """A trained classifier, from `fit` or `load`.

    Example:
        labels = mscl_jax.load("runs/reviews").predict(["Never again."], threshold=0.8)
    """

    def __init__(self, bundle: Bundle, results: Results | None = None) -> None:
        self._bundle = bundle.on(data_mesh())
        self.results = results  # What `results.json` holds; None for a model that was loaded.

    def __reduce__(self) -> tuple[Any, ...]:
        """For scikit-learn's worker processes. A copied array would forget its mesh."""
        params = jax.device_get(self._bundle.params)
        return Model, (dataclasses.replace(self._bundle, params=params), self.results)

    @property
    def labels(self) -> tuple[str, ...]:
        return self._bundle.task.labels

    def predict(self, texts: Iterable[str], threshold: float = 0.0) -> list[str | None]:
        """Each text's label.

        Args:
            texts: A list, an array or a column of a DataFrame.
            threshold: The answer is None where the confidence is below this.
        """
        return self._bundle.task.decide(self._predict(texts)[0], threshold)[0]

    def predict_proba(self, texts: Iterable[str]) -> np.ndarray:
        """Calibrated probabilities: [texts, labels]."""
        return np.exp(self._predict(texts)[0])

    def embed(self, texts: Iterable[str]) -> np.ndarray:
        """z, or a shared/private model's shared vector: [texts, features]."""
        return self._predict(texts)[1]

    def _predict(self, texts: Iterable[str]) -> tuple[np.ndarray, np.ndarray]:
        listed = [cell_text(text) for text in _cells(texts)]
        predicted = self._bundle.predict(listed or [""])
        return predicted.log_probabilities[: len(listed)], predicted.features[: len(listed)]

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Writes the model to a new folder."""
        path = Path(folder).expanduser()
        require(not path.exists(), f"{path} exists already. Give a new folder.")
        path.parent.mkdir(parents=True, exist_ok=True)
        self._bundle.save(path)


def _cells(column: Any) -> list[Any]:
    """Plain Python values, with None for each of pandas's ways to be missing."""
    is_column = not isinstance(column, str | bytes | dict) and getattr(column, "ndim", 1) == 1
    require(is_column, "Give a list or a column, such as [text] or frame['text'].")
    if hasattr(column, "isna"):
        return [None if gone else v for v, gone in zip(column.tolist(), column.isna(), strict=True)]
    return column.tolist() if hasattr(column, "tolist") else list(column)


def load(folder: str | os.PathLike[str]) -> Model:
    """Opens a saved model.

    Args:
        folder: A `model/` folder, or the run that holds one; local or at a gs:// address.

    Example:
        model = mscl_jax.load("runs/reviews")
    """
    return Model(Bundle.load(locate(os.fspath(folder))))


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
    from mscl_jax.pipeline.running import run  # Orbax is slow to import, and prediction needs none.

    config = configure(config, settings or {})
    inputs = None
    if data is not None:
        config.data.corpus, config.data.path = "", "(given in Python)"
        inputs = GivenExamples(_examples(data, config))

    with contextlib.ExitStack() as stack:
        name = os.fspath(workdir or stack.enter_context(tempfile.TemporaryDirectory()))
        results = run(config, folder := locate(name), inputs)
        return Model(Bundle.load(folder), results)


def _examples(data: Any, config: Config) -> Examples:
    is_table = isinstance(data, dict) or hasattr(data, "columns")
    require(is_table, "data must be a DataFrame or a dict of columns. For a file, set data.path.")
    names = list(getattr(data, "columns", data))
    columns = [_cells(data[name]) for name in names]
    require(len(set(map(len, columns))) == 1, "The data's columns differ in length.")

    def rows() -> Any:
        return enumerate(map(list, zip(*columns, strict=True)))

    table = Table("The data", list(map(str, names)), rows, config.data.table_options(), "row")
    examples = Examples.of(
        labelled_rows([(table, ONLY_DOMAIN, "")], config.data.case_sensitive_names)
    )
    require(len(examples) > 0, "The data has no rows.")
    return examples
