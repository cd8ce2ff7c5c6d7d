"""A scikit-learn estimator over texts."""

import warnings
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from mscl_jax import api
from mscl_jax.config.loading import FIELDS, configure
from mscl_jax.config.root import Config, flatten
from mscl_jax.core.errors import require, unknown
from mscl_jax.core.process import share_gpus
from mscl_jax.data.examples import Examples
from mscl_jax.data.label_map import renamed
from mscl_jax.data.names import tidy_name
from mscl_jax.networks.tasks.single_label import SingleLabel
from mscl_jax.reading.python_values import column_cells, frame_columns, pair_columns

_WHOLE = ["config", "settings", "budget"]


class TextClassifier(ClassifierMixin, BaseEstimator):
    """A classifier for which every text given to `fit` is a source.

    Args:
        config: As for `mscl_jax.fit`; or `auto`, to let `mscl_jax.auto` find the model.
        settings: The same. `set_params` reaches each one, as `train__epochs` or `train.epochs`.
        budget: For `auto`: how long each fit takes.

    Example:
        ```python
        TextClassifier(settings={"train.epochs": 1}).fit(texts, labels, domains).predict(others)
        ```
    """

    def __init__(
        self,
        config: Config | str = "custom",
        settings: dict[str, Any] | None = None,
        budget: str | float = "20m",
    ) -> None:
        self.config, self.settings, self.budget = config, settings, budget

    def set_params(self, **params: Any) -> Self:
        whole = {name: params.pop(name) for name in _WHOLE if name in params}
        super().set_params(**whole)
        for name, value in params.items():
            field = name.removeprefix("settings__").replace("__", ".")
            if field not in [*FIELDS, "objectives"]:
                raise unknown("parameter", field, [*_WHOLE, *FIELDS])
            self.settings = (self.settings or {}) | {field: value}  # Clones share the old dict.
        return self

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        single = {name.replace(".", "__"): v for name, v in (self.settings or {}).items() if deep}
        return super().get_params(deep) | single

    def fit(self, X: Any, y: Any, domains: Any = None, sample_weight: Any = None) -> Self:
        """Trains on every text.

        Args:
            X: Texts, as for `Model.predict`.
            y: Each text's label, or a column of 0 and 1 for each label.
            domains: Where each text comes from. By default, all are of one domain.
            sample_weight: How much each text counts in training: a number that is 0 or more.
        """
        columns = [f"data.{name}_column" for name in ["text", "label", "domain", "split"]]
        settings = (self.settings or {}) | dict.fromkeys(["data.target", *columns], "")
        config = configure(Config() if self.config == "auto" else self.config, settings)
        require(
            not (config.train.init_from or config.distil.teacher),
            "TextClassifier numbers its labels, so it cannot start from a model. Use mscl_jax.fit.",
        )
        share_gpus()  # A grid search may be fitting in several processes.
        data = pair_columns(X) if config.data.pair_column else {"text": X}
        config.data.pair_column = "pair" if config.data.pair_column else ""
        data |= {} if domains is None else {"domain": domains}
        if sample_weight is not None:
            data["weight"], config.data.weight_column = sample_weight, "weight"
        if (marks := _label_columns(y, config.data.multi_label)) or config.data.multi_label:
            return self._fit_label_sets(config, data, y, marks)
        given = column_cells(y)
        examples = api.examples_of(data | {"label": given}, config)
        classes, labels = _classes(examples, given, getattr(y, "dtype", None))
        if self.config == "auto":  # A race reads the labels' names.
            self.model_ = self._fitted(config, data | {"label": given})
            self.classes_, self._names = classes, labels
            return self
        # Numbered, so that any kind of label comes back as it was given, in `classes_`' order.
        numbers = {label: f"{at:05}" for at, label in enumerate(labels)}
        self._number_labels(config, numbers)
        fitted = api.fit_examples(config, renamed(examples, numbers))
        self.classes_, self._names = classes, labels
        results = _with_label_names(fitted.results, labels)
        named = fitted._bundle.with_task(fitted._bundle.task.renamed(labels))
        self.model_ = api.Model(named, results)
        return self

    def _fit_label_sets(
        self, config: Config, data: dict[str, Any], y: Any, marks: dict[Any, list[Any]]
    ) -> Self:
        """Without `marks`, `y` has a list of labels for each text."""
        config.data.multi_label = True
        if marks:
            y = [dict(zip(marks, row, strict=True)) for row in zip(*marks.values(), strict=True)]
        self.model_ = self._fitted(config, data | {"label": y})
        self.classes_ = np.array(list(marks or self.model_.labels))
        self._names = tuple(map(tidy_name, self.classes_.tolist()))
        return self

    def _fitted(self, config: Config, data: dict[str, Any]) -> api.Model:
        if self.config != "auto":
            return api.fit_examples(config, api.examples_of(data, config))
        usual, ours = flatten(Config().to_json()), flatten(config.to_json())
        settings = {name: value for name, value in ours.items() if value != usual[name]}
        return api.auto(data, self.budget, settings=settings)

    def _number_labels(self, config: Config, numbers: dict[str, str]) -> None:
        """Replaces each label that the config names by that label's number."""
        label = tidy_name(config.data.positive_label)
        if label and label not in numbers:
            if "data.positive_label" in (self.settings or {}):
                raise unknown("data.positive_label", label, numbers)
            warnings.warn(f"y lacks the config's positive label, {label!r}.", stacklevel=3)
        config.data.positive_label = numbers.get(label, "")
        config.entailment.check_labels(tuple(numbers))
        if wording := config.wording or (config.entailment.descriptions and config.entailment):
            words = wording.words_for(tuple(numbers), bool(config.data.pair_column))
            wording.set_words(dict(zip(numbers.values(), words, strict=True)))
        pairs = [pair.rpartition(":") for pair in config.train.class_weights.split(",")]
        for name, colon, _ in pairs:
            if colon and name.strip() not in {*numbers, *numbers.values()}:
                raise unknown("label in train.class_weights", name.strip(), numbers)
        config.train.class_weights = ",".join(
            numbers.get(name.strip(), name) + colon + weight for name, colon, weight in pairs
        )

    def predict_proba(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        probabilities = self.model_.predict_proba(X)
        by_label = dict(zip(self.model_.labels, probabilities.T, strict=True))
        never = np.zeros(len(probabilities))  # For a column of `y` with no 1 in it.
        return np.stack([by_label.get(name, never) for name in self._names], 1)

    def predict(self, X: Any) -> np.ndarray:
        """Each text's class; or, with several labels, a column of 0 and 1 for each class."""
        check_is_fitted(self)
        if not self.model_._bundle.task.is_multi_label:
            return self.classes_[SingleLabel.guess(self.predict_proba(X))]
        marks = [[name in answer for name in self._names] for answer in self.model_.predict(X)]
        return np.array(marks, int).reshape(-1, len(self._names))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string, tags.input_tags.two_d_array = True, False
        return tags


def _label_columns(y: Any, is_multi_label: bool) -> dict[Any, list[Any]]:
    """Those of a `y` that has a column of 0 and 1 for each label, and otherwise none."""
    if (columns := frame_columns(y)) is None and getattr(y, "ndim", 1) == 2:
        columns = dict(enumerate((y.toarray() if hasattr(y, "toarray") else y).T.tolist()))
    if not columns or (len(columns) == 1 and not is_multi_label):
        return {}
    cells = (cell for column in columns.values() for cell in column)
    are_marks = all(cell in (0, 1, None) or cell != cell for cell in cells)  # NaN is unknown.
    return columns if are_marks or (is_multi_label and len(columns) > 1) else {}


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
    given_dtype = dtype if isinstance(dtype, np.dtype) else None
    return np.array([values[name] for name in names], given_dtype), tuple(names)


def _with_label_names(results: Any, labels: tuple[str, ...]) -> Any:
    if not isinstance(results, dict):
        return results
    named = {key: _with_label_names(value, labels) for key, value in results.items()}
    if isinstance(number := named.get("positive_label"), str):
        named["positive_label"] = labels[int(number)]
    return named
