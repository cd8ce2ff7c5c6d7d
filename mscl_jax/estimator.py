"""A scikit-learn estimator over texts."""

import dataclasses
import warnings
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from mscl_jax import api
from mscl_jax.config.loading import FIELDS, configure
from mscl_jax.config.root import Config
from mscl_jax.data.examples import Examples
from mscl_jax.data.label_map import renamed
from mscl_jax.data.names import tidy_name
from mscl_jax.data.python_values import column_cells
from mscl_jax.errors import unknown
from mscl_jax.tasks.single_label import SingleLabel


class TextClassifier(ClassifierMixin, BaseEstimator):
    """A classifier for which every text given to `fit` is a source.

    Args:
        config: As for `mscl_jax.fit`.
        settings: The same. `set_params` reaches each one, as `train__epochs` or `train.epochs`.

    Example:
        TextClassifier(settings={"train.epochs": 1}).fit(texts, labels, domains).predict(others)
    """

    def __init__(
        self, config: Config | str = "custom", settings: dict[str, Any] | None = None
    ) -> None:
        self.config, self.settings = config, settings

    def set_params(self, **params: Any) -> Self:
        own = {name: params.pop(name) for name in ["config", "settings"] if name in params}
        super().set_params(**own)
        for name, value in params.items():
            field = name.removeprefix("settings__").replace("__", ".")
            if field not in [*FIELDS, "objectives"]:
                raise unknown("parameter", field, ["config", "settings", *FIELDS])
            self.settings = (self.settings or {}) | {field: value}  # Clones share the old dict.
        return self

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        single = {name.replace(".", "__"): v for name, v in (self.settings or {}).items() if deep}
        return super().get_params(deep) | single

    def fit(self, X: Any, y: Any, domains: Any = None) -> Self:
        columns = [f"data.{name}_column" for name in ["text", "label", "domain", "split"]]
        config = configure(
            self.config, (self.settings or {}) | dict.fromkeys(["data.target", *columns], "")
        )
        given = column_cells(y)
        data = {"text": X, "label": given} | ({} if domains is None else {"domain": domains})
        examples = api.examples_of(data, config)
        classes, labels = _classes(examples, given, getattr(y, "dtype", None))
        # Numbered, so that any kind of label comes back as it was given, in `classes_`' order.
        numbers = {label: f"{at:05}" for at, label in enumerate(labels)}
        self._number_labels(config, numbers)
        fitted = api.fit_examples(config, renamed(examples, numbers))
        self.classes_ = classes
        results = _with_label_names(fitted.results, labels)
        model = fitted._bundle.model.clone(task=fitted._bundle.task.renamed(labels))
        self.model_ = api.Model(dataclasses.replace(fitted._bundle, model=model), results)
        return self

    def _number_labels(self, config: Config, numbers: dict[str, str]) -> None:
        """Replaces each label that the config names by that label's number."""
        label = tidy_name(config.data.positive_label)
        if label and label not in numbers:
            if "data.positive_label" in (self.settings or {}):
                raise unknown("data.positive_label", label, numbers)
            warnings.warn(f"y lacks the config's positive label, {label!r}.", stacklevel=3)
        config.data.positive_label = numbers.get(label, "")
        pairs = [pair.rpartition(":") for pair in config.train.class_weights.split(",")]
        for name, colon, _ in pairs:
            if colon and name.strip() not in {*numbers, *numbers.values()}:
                raise unknown("label in train.class_weights", name.strip(), numbers)
        config.train.class_weights = ",".join(
            numbers.get(name.strip(), name) + colon + weight for name, colon, weight in pairs
        )

    def predict_proba(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return self.model_.predict_proba(X)

    def predict(self, X: Any) -> np.ndarray:
        best = SingleLabel.guess(self.predict_proba(X))
        return self.classes_[best]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string, tags.input_tags.two_d_array = True, False
        return tags


def _classes(
    examples: Examples, given: list[Any], dtype: Any
) -> tuple[np.ndarray, tuple[str, ...]]:
    """The labels in sorted order: as `y` has them, if it has them all, and by name."""
    values = {tidy_name(value): value for value in given if not isinstance(value, list)}
    names = sorted(set(examples.labels))
    kinds = {isinstance(values.get(name), str) for name in names}
    if not values.keys() >= set(names) or len(kinds) > 1:
        return np.array(names), tuple(names)
    names.sort(key=values.__getitem__)
    own_dtype = dtype if isinstance(dtype, np.dtype) else None
    return np.array([values[name] for name in names], own_dtype), tuple(names)


def _with_label_names(results: Any, labels: tuple[str, ...]) -> Any:
    if not isinstance(results, dict):
        return results
    named = {key: _with_label_names(value, labels) for key, value in results.items()}
    if isinstance(number := named.get("positive_label"), str):
        named["positive_label"] = labels[int(number)]
    return named
