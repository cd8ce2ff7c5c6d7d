"""Training and prediction from Python."""

import contextlib
import copy
import os
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from mscl_jax.config import Config
from mscl_jax.config_flags import read_config_file, set_field
from mscl_jax.data.examples import Examples
from mscl_jax.data.labelled import ONLY_DOMAIN, labelled_rows
from mscl_jax.data.tables.table import Table, cell_text
from mscl_jax.errors import require
from mscl_jax.inference.bundle import Bundle
from mscl_jax.storage import locate
from mscl_jax.training.inputs import GivenExamples


class Model:
    """A trained classifier, from `fit` or `load`."""

    def __init__(self, bundle: Bundle, results: dict[str, Any] | None = None) -> None:
        self._bundle = bundle
        self.results = results  # What `results.json` holds; None for a model that was loaded.

    @property
    def labels(self) -> tuple[str, ...]:
        return self._bundle.model.task.labels

    def predict(self, texts: Iterable[str], threshold: float = 0.0) -> list[str | None]:
        """Label names, with None where the confidence is below `threshold`."""
        rows = self.predict_proba(texts)
        return [self.labels[row.argmax()] if row.max() >= threshold else None for row in rows]

    def predict_proba(self, texts: Iterable[str]) -> np.ndarray:
        """Calibrated probabilities: [texts, labels]."""
        listed = _listed(texts)
        return np.exp(self._bundle.log_probabilities(listed or [""]))[: len(listed)]

    def embed(self, texts: Iterable[str]) -> np.ndarray:
        """z, or a shared/private model's shared vector: [texts, features]."""
        listed = _listed(texts)
        return self._bundle.embed(listed or [""])[: len(listed)]

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Writes the model to a new folder."""
        path = Path(folder).expanduser()
        require(not path.exists(), f"{path} exists already. Give a new folder.")
        path.parent.mkdir(parents=True, exist_ok=True)
        self._bundle.save(path)


def _listed(texts: Iterable[str]) -> list[str]:
    return [cell_text(text) for text in _cells(texts)]


def _cells(column: Any) -> list[Any]:
    """Plain Python values, with None for each of pandas's ways to be missing."""
    is_column = not isinstance(column, str | bytes | dict) and getattr(column, "ndim", 1) == 1
    require(is_column, "Give a list or a column, such as [text] or frame['text'].")
    if hasattr(column, "isna"):
        return [None if gone else v for v, gone in zip(column.tolist(), column.isna(), strict=True)]
    return column.tolist() if hasattr(column, "tolist") else list(column)


def load(folder: str | os.PathLike[str]) -> Model:
    """Opens a `model/` folder, or the run that holds one."""
    return Model(Bundle.load(locate(os.fspath(folder))))


def fit(
    config: Config | str = "custom",
    data: Any = None,
    *,
    settings: dict[str, Any] | None = None,
    workdir: str | os.PathLike[str] | None = None,
) -> Model:
    """Trains on `data`, a DataFrame or a dict of columns, or else on the config's own data.

    `config` may be a file or a shipped name, and `settings` changes its fields, by their dotted
    names. With a `workdir` the run is kept, and resumes.
    """
    from mscl_jax.pipeline import run  # Orbax is slow to import, and prediction needs none.

    config = configure(config, settings or {})
    inputs = None
    if data is not None:
        config.data.corpus, config.data.path = "", "(given in Python)"
        inputs = GivenExamples(_examples(data, config))

    with contextlib.ExitStack() as stack:
        name = os.fspath(workdir or stack.enter_context(tempfile.TemporaryDirectory()))
        results = run(config, folder := locate(name), inputs)
        return Model(Bundle.load(folder), results)


def configure(config: Config | str, settings: dict[str, Any]) -> Config:
    """A copy of the config, with the settings."""
    config = copy.deepcopy(config) if isinstance(config, Config) else read_config_file(config)
    for field, value in settings.items():
        set_field(config, field, value)
    return config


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
