"""Loads the data and the encoder of a run."""

from collections.abc import Callable
from typing import Any, TypeVar

from mscl_jax.config.root import Config, fields_marked, flatten
from mscl_jax.core.roles import Trait
from mscl_jax.data.examples import Examples
from mscl_jax.data.labels import count_names
from mscl_jax.encoders.base import EncoderSource, configure_encoder, is_checkpoint
from mscl_jax.fitting.setup import Setup
from mscl_jax.networks.heads import Reading
from mscl_jax.reading.loading import load_examples

Loaded = TypeVar("Loaded")


class Inputs:
    def examples(self, config: Config) -> Examples:
        return load_examples(config.data)

    def encoder(self, setup: Setup, train: Examples) -> EncoderSource:
        source = configure_encoder(setup.encoder_request).load(setup.encoder_request, train.texts)
        return setup.config.model.head_class.reading(source, _reading(setup.config, train))


def _reading(config: Config, train: Examples) -> Reading:
    is_pair, sentences = bool(config.data.pair_column), set[str]()
    if config.wording is config.entailment:
        found = () if config.data.has_no_labels else filter(None, count_names(train.labels))
        sentences.update(*config.label_words([*config.entailment.parsed_words(), *found]))
    template, layer = config.cloze.template, config.entailment.layer
    return Reading(config.encoder, is_pair, template, tuple(sorted(sentences)), layer)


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
        load, settings = super().examples, flatten(config.to_json())
        key = [settings[name] for name in fields_marked(Trait.DATA_SET, Trait.READING)]
        return self.reuse("examples", key, lambda: load(config))

    def encoder(self, setup: Setup, train: Examples) -> EncoderSource:
        config, load = setup.config, super().encoder
        # Only a checkpoint is the same whatever the method and the texts.
        rest = is_checkpoint(config.encoder) or (repr(setup.encoder_request), train.digest())
        key = config.cnn.word_vectors, rest, config.augment.is_on
        frame = config.model.head_class.reading, repr(_reading(config, train))
        source = self.reuse("encoder", (key, frame), lambda: load(setup, train))
        if not config.augment.is_on:  # Augmented texts never come again.
            source.tokenizer.remember()
        return source

    def reuse(self, kind: str, key: Any, load: Callable[[], Loaded]) -> Loaded:
        """Keeps the last thing of each kind."""
        if kind not in self._last or self._last[kind][0] != key:
            self._last.pop(kind, None)
            self._last[kind] = key, load()
        return self._last[kind][1]
