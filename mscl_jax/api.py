"""Training from Python."""

import contextlib
import logging
import math
import os
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from mscl_jax.config.loading import configure
from mscl_jax.config.root import Config
from mscl_jax.core.errors import Stopped, require
from mscl_jax.core.files import read_json, require_vacant
from mscl_jax.core.storage import locate
from mscl_jax.data.examples import Examples
from mscl_jax.fitting.inputs import GivenExamples, Inputs
from mscl_jax.model import Model, load
from mscl_jax.models.input_tables import InputRows, data_config, read_old_rows
from mscl_jax.models.loading import load_model
from mscl_jax.reading.descriptions import read_descriptions
from mscl_jax.reading.labelled import labelled_examples
from mscl_jax.reading.layouts.file_names import ONLY_DOMAIN
from mscl_jax.reading.python_values import table_of
from mscl_jax.reading.tables.table import TableOptions
from mscl_jax.runs.described import UNCHECKED, save_described
from mscl_jax.runs.run_folder import FORMAT_VERSION

_GIVEN = "(given in Python)"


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
        ```python
        model = mscl_jax.fit("custom", frame, settings={"data.target": "hotels"})
        ```
    """
    config = configure(config, settings or {})
    return fit_examples(config, None if data is None else examples_of(data, config), workdir)


def auto(
    data: Any = None,
    budget: str | float = "20m",
    *,
    target: str | Sequence[str] = (),
    descriptions: Mapping[str, str] | str | os.PathLike[str] | None = None,
    metric: str = "auto",
    candidates: str | os.PathLike[str] = "",
    max_prediction_ms: float = math.inf,
    max_memory: str | float | None = None,
    settings: dict[str, Any] | None = None,
    workdir: str | os.PathLike[str] | None = None,
) -> Model:
    """Finds the best model for a new domain that the time allows, and forecasts its score.

    After Ctrl-C it returns the best model so far.

    Args:
        data: A DataFrame or a dict of columns; or the path of a table, a folder or a glob.
        budget: Seconds, or words such as 90s, 20m and 1h30m. Downloads are not counted.
        target: Domains that take no part in any choice, and are scored at the end.
        descriptions: A sentence for each label, or a table with `label` and `description`.
            Without `data`, the model comes from these alone.
        metric: macro_f1, accuracy, micro_f1 or positive_f1. By default macro_f1, or micro_f1
            where a text has several labels.
        candidates: A sweep file, whose runs race in place of the built-in candidates.
        max_prediction_ms: The longest that the model may take for a text, within a long file.
        max_memory: Bytes, or words such as 6GB. By default, what the machine has free.
        settings: New values for the fields of `data` and `cloze`, and for `seed`.
        workdir: Where to keep the model and `report.html`, and resume. By default nothing is kept.

    Example:
        ```python
        model = mscl_jax.auto(frame, budget="10m", workdir="runs/reviews")
        print(model.results["estimate"])
        ```
    """
    started = time.monotonic()
    from mscl_jax.racing.request import RaceRequest, describing, parse_budget, parse_memory
    from mscl_jax.racing.running import RaceObserver, run_race

    names = target if isinstance(target, str) else ",".join(map(str, target))
    settings, seconds = {"data.target": names} | (settings or {}), parse_budget(budget)
    settings |= describing(descriptions)
    limits = max_prediction_ms, parse_memory(max_memory)
    request = RaceRequest.of(settings, seconds, metric, os.fspath(candidates), *limits)
    config, inputs = request.config, Inputs()
    if isinstance(data, str | os.PathLike):
        config.data.path = os.fspath(data)
    elif data is not None:
        inputs = GivenExamples(examples_of(data, config))
        config.data.corpus, config.data.path = "", _GIVEN
    with contextlib.ExitStack() as stack:
        name = os.fspath(workdir or stack.enter_context(tempfile.TemporaryDirectory()))
        require("://" not in name, "A race's workdir must be a local folder.")
        folder = Path(name).expanduser()
        if not (config.data.path or config.data.corpus):
            save_described(config, folder)
            logging.getLogger(__name__).warning(UNCHECKED)
            return Model(load_model(folder), {"notes": [UNCHECKED]})
        try:
            results: Any = run_race(request, folder, inputs, RaceObserver(), started)
        except Stopped as stop:
            if not (folder / "results.json").exists():
                raise KeyboardInterrupt from stop
            results = read_json(folder / "results.json", FORMAT_VERSION)
        for note in results["notes"]:
            logging.getLogger(__name__).warning(note)
        return Model(load_model(folder), results)


def update(
    model: Model | str | os.PathLike[str],
    data: Any = None,
    *,
    old_data: Any = None,
    descriptions: Mapping[str, str] | str | os.PathLike[str] | None = None,
    workdir: str | os.PathLike[str] | None = None,
) -> Model:
    """Teaches a model new rows or labels. It keeps its answers unless the new ones are better.

    Args:
        model: A model of any kind, or its folder.
        data: The new labelled rows: a DataFrame, a dict of columns or a table's path.
        old_data: What the model was trained on, so that it can be fitted again.
        descriptions: A sentence for each new label, or a table with `label` and `description`.
        workdir: A new or empty folder for the model. By default nothing is kept.

    Example:
        ```python
        model = mscl_jax.update("runs/reviews", labelled, old_data="reviews.csv")
        print(model.results["before"]["macro_f1"], model.results["after"]["macro_f1"])
        ```
    """
    from mscl_jax.updating import updates

    if folder := Path(workdir).expanduser().resolve() if workdir else None:
        require_vacant(folder)
    model, old = model if isinstance(model, Model) else load(model), Examples.of([])
    given = InputRows(old) if data is None else model._rows(data)
    if isinstance(old_data, str | os.PathLike):
        old = read_old_rows(model._bundle, os.fspath(old_data))
    elif old_data is not None:
        old = examples_of(old_data, Config(data=data_config(model._bundle)))
    updated, results = updates.update(
        model._bundle, given, old, read_descriptions(descriptions or {})
    )
    for note in results["notes"]:
        logging.getLogger(__name__).warning(note)
    if folder:
        updates.save_update(updated, results, folder)
    return Model(updated, results)


def examples_of(data: Any, config: Config) -> Examples:
    parts = [(table_of(data, TableOptions.of(config.data)), ONLY_DOMAIN, "")]
    examples = labelled_examples(parts, config.data.case_sensitive_names, config.data.label_map)
    require(len(examples) > 0, "The data has no rows.")
    return examples


def fit_examples(
    config: Config, examples: Examples | None, workdir: str | os.PathLike[str] | None = None
) -> Model:
    """Without `examples`, it reads the config's own data."""
    from mscl_jax.runs import running  # It is slow to import, and prediction needs none of it.

    inputs = Inputs()
    if examples is not None:
        config.data.corpus, config.data.path = "", _GIVEN
        inputs = GivenExamples(examples)
    if not workdir:
        return Model(*running.run_in_memory(config, inputs))
    results = running.run(config, folder := locate(os.fspath(workdir)), inputs)
    return Model(load_model(folder), results)
