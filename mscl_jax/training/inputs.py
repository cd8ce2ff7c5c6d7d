"""Loads the data and the encoder of a run."""

import dataclasses
from collections.abc import Callable
from typing import Any, TypeVar

from mscl_jax.config import Config
from mscl_jax.data.examples import Examples
from mscl_jax.data.loading import load_examples
from mscl_jax.encoders.loading import EncoderSource, load_encoder
from mscl_jax.methods import resolve_method

Loaded = TypeVar("Loaded")


class Inputs:
    def examples(self, config: Config) -> Examples:
        return load_examples(config.data)

    def encoder(self, config: Config, train: Examples) -> EncoderSource:
        return load_encoder(config.encoder, config.cnn, train.texts, _is_baseline(config))


class GivenExamples(Inputs):
    def __init__(self, examples: Examples) -> None:
        self._examples = examples

    def examples(self, config: Config) -> Examples:
        return self._examples


class SharedInputs(Inputs):
    """For runs that follow each other in one process: what they share is prepared once."""

    def __init__(self) -> None:
        self._last: dict[str, tuple[Any, Any]] = {}

    def examples(self, config: Config) -> Examples:
        data, load = config.data, super().examples
        key = (
            data.corpus,
            data.path,
            data.include_title,
            data.case_sensitive_names,
            data.table_options(),
        )
        return self.reuse("examples", key, lambda: load(config))

    def encoder(self, config: Config, train: Examples) -> EncoderSource:
        name, load = config.encoder.name, super().encoder
        key = [
            dataclasses.astuple(config.encoder),
            config.encoder.is_cnn and (dataclasses.astuple(config.cnn), _is_baseline(config)),
            name == "word_cnn" and train.digest(),
            config.augment.is_on,
        ]
        source = self.reuse("encoder", key, lambda: load(config, train))
        if not config.augment.is_on:  # Augmented texts never come again.
            source.tokenizer.remember()
        return source

    def reuse(self, kind: str, key: Any, load: Callable[[], Loaded]) -> Loaded:
        """Keeps the last thing of each kind."""
        if kind not in self._last or self._last[kind][0] != key:
            self._last.pop(kind, None)
            self._last[kind] = key, load()
        return self._last[kind][1]


def _is_baseline(config: Config) -> bool:
    return resolve_method(config).has_one_encoder
