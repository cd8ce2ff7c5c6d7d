"""A scikit-learn estimator over texts."""

import dataclasses
import warnings
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from mscl_jax import api
from mscl_jax.config.loading import configure
from mscl_jax.config.root import Config
from mscl_jax.data.labelled import tidy_name
from mscl_jax.errors import unknown
from mscl_jax.tasks.single_label import SingleLabel


class TextClassifier(ClassifierMixin, BaseEstimator):
    """A classifier for which every text given to `fit` is a source.

    Args:
        config: As for `mscl_jax.fit`.
        settings: The same.

    Example:
        TextClassifier(settings={"train.epochs": 1}).fit(texts, labels, domains).predict(others)
    """

    def __init__(
        self, config: Config | str = "custom", settings: dict[str, Any] | None = None
    ) -> None:
        self.config, self.settings = config, settings

    def fit(self, X: Any, y: Any, domains: Any = None) -> Self:
        self.classes_, ids = np.unique(y, return_inverse=True)
        labels = tuple(map(tidy_name, self.classes_.tolist()))
        # Numbered, so that any kind of label comes back as it was given, in `classes_`' order.
        numbers = [f"{at:05}" for at in range(len(labels))]
        data = {"text": X, "label": np.array(numbers)[ids]}
        data |= {} if domains is None else {"domain": domains}
        config = self._numbered_config(dict(zip(labels, numbers, strict=True)))
        fitted = api.fit(config, data)
        results = _with_label_names(fitted.results, labels)
        model = fitted._bundle.model.clone(task=fitted._bundle.task.renamed(labels))
        self.model_ = api.Model(dataclasses.replace(fitted._bundle, model=model), results)
        return self

    def _numbered_config(self, numbers: dict[str, str]) -> Config:
        """With each label that it names replaced by that label's number."""
        columns = [f"data.{name}_column" for name in ["text", "label", "domain", "split"]]
        settings = (self.settings or {}) | dict.fromkeys(["data.target", *columns], "")
        config = configure(self.config, settings)
        label = tidy_name(config.data.positive_label)
        if label and label not in numbers:
            if "data.positive_label" in settings:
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
        return config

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


def _with_label_names(results: Any, labels: tuple[str, ...]) -> Any:
    if not isinstance(results, dict):
        return results
    named = {key: _with_label_names(value, labels) for key, value in results.items()}
    if isinstance(number := named.get("positive_label"), str):
        named["positive_label"] = labels[int(number)]
    return named
