"""A model from its labels' descriptions alone, with no rows at all."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mscl_jax.config.loading import configure
from mscl_jax.config.root import Config
from mscl_jax.core import devices
from mscl_jax.core.errors import require
from mscl_jax.core.files import require_vacant
from mscl_jax.core.task_spec import TaskSpec
from mscl_jax.data.examples import Examples
from mscl_jax.data.texts import Pair
from mscl_jax.encoders.base import EncoderSource
from mscl_jax.encoders.compute import Compute
from mscl_jax.encoders.entailment import USUAL_CHECKPOINT
from mscl_jax.encoders.hub_classifiers import Weights
from mscl_jax.encoders.wording import PAIR, EntailmentConfig
from mscl_jax.fitting.inputs import Inputs
from mscl_jax.fitting.setup import Setup
from mscl_jax.models.bundle import Bundle
from mscl_jax.models.forward_pass import Vectorizer
from mscl_jax.models.shortlisted import Shortlisted
from mscl_jax.models.stored import StoredModel, reading_of
from mscl_jax.models.training_record import TrainingRecord
from mscl_jax.networks.architectures import Single
from mscl_jax.networks.tasks.base import Task
from mscl_jax.networks.tasks.choosing import task_for
from mscl_jax.networks.tasks.single_label import SingleLabel

UNCHECKED = (
    "The model has only the descriptions to go by, so it has no forecast, and its confidence is "
    "unchecked. mscl evaluate --pick chooses rows to label, and mscl update learns from them."
)
SORTER = "sentence-transformers/all-MiniLM-L6-v2"
_SHORTLIST = 8  # Sentences. A model with over twice as many reads only so many with each text.
_MOST_SENTENCES = 2000
_SETTINGS = {"method": "erm", "model.projection_size": 0, "encoder.max_length": 256}


def save_described(config: Config, workdir: Path) -> None:
    require_vacant(workdir)
    model = _described(config)
    workdir.mkdir(parents=True, exist_ok=True)
    model.save(workdir / "model")


def _described(config: Config) -> StoredModel:
    require(
        len(labels := tuple(sorted(config.entailment.parsed_words()))) > 1,
        "Give labelled texts, or descriptions of two labels or more.",
    )
    require(not config.data.target, "Scoring a target needs labelled texts. Leave it out.")
    pair = config.data.pair_column or "pair" * (PAIR in config.entailment.descriptions)
    chosen = {"encoder.name": USUAL_CHECKPOINT, "model.head": "entailment"}
    config = configure(config, _SETTINGS | chosen | {"data.pair_column": pair})
    config.entailment.check_pairs(bool(pair))
    task, words = task_for(TaskSpec(labels, ()), config.data), config.label_words(labels)
    is_many = not pair and len(set().union(*words)) > 2 * _SHORTLIST
    return dataclasses.replace(
        (_shortlisted if is_many else _entailing)(config, task, words),
        training_record=TrainingRecord.of(Examples.of([])),
        **reading_of(config.data),
    )


def _encoder(config: Config) -> EncoderSource:
    return Inputs().encoder(Setup.of(config, devices.data_mesh()), Examples.of([]))


def _bundle(config: Config, task: Task, encoder: EncoderSource, classifier: Weights) -> Bundle:
    params = {"classifier": classifier, "encoder": encoder.load_params()}
    return Bundle(Single(encoder.spec, task, config.model), params, encoder.tokenizer)


def _entailing(config: Config, task: Task, words: list[list[str]]) -> Bundle:
    encoder = _encoder(config)
    assert encoder.load_words
    return _bundle(config, task, encoder, encoder.load_words(words))


def _shortlisted(config: Config, task: Task, words: list[list[str]]) -> Shortlisted:
    places = {sentence: at for at, sentence in enumerate(sorted(set().union(*words)))}
    require(
        len(places) <= _MOST_SENTENCES,
        f"There are {len(places)} descriptions, and a model takes at most {_MOST_SENTENCES}.",
    )
    judge = _judge(config, sentences := tuple(places))
    by_label = tuple(tuple(places[sentence] for sentence in ours) for ours in words)
    return Shortlisted(task, _sorter(sentences), judge, sentences, by_label, _SHORTLIST)


def _judge(config: Config, sentences: Sequence[str]) -> Bundle:
    """It takes the description as a pair's second text."""
    wording = EntailmentConfig.of([("implied", PAIR)]).descriptions
    config = configure(config, {"data.pair_column": "pair", "entailment.descriptions": wording})
    judge = _entailing(config, SingleLabel(("not implied", "implied"), ()), [[""], [PAIR]])
    lengths = judge.tokenizer.encode(Pair("", sentence) for sentence in sentences).lengths
    longest, most = sentences[int(lengths.argmax())], judge.tokenizer.max_length // 2
    require(
        lengths.max() <= most, f"A description may have {most} tokens. Shorten {longest[:60]!r}."
    )
    return dataclasses.replace(judge, **reading_of(config.data))


def _sorter(sentences: Sequence[str]) -> Bundle:
    config = configure(Config(), _SETTINGS | {"encoder.name": SORTER, "encoder.pooling": "mean"})
    encoder = _encoder(config)
    read = Vectorizer(encoder, Compute(), devices.data_mesh())
    vectors = read(encoder.tokenizer.encode(sentences))
    kernel = (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).T
    classifier = {"kernel": kernel, "bias": np.zeros(len(sentences), np.float32)}
    return _bundle(config, SingleLabel(tuple(sentences), ()), encoder, classifier)
