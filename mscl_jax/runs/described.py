"""A model from its labels' descriptions alone, with no rows at all."""

import dataclasses
from pathlib import Path

from mscl_jax.config.loading import configure
from mscl_jax.config.root import Config
from mscl_jax.core import devices
from mscl_jax.core.errors import require
from mscl_jax.core.files import require_vacant
from mscl_jax.core.task_spec import TaskSpec
from mscl_jax.data.examples import Examples
from mscl_jax.encoders.entailment import USUAL_CHECKPOINT
from mscl_jax.encoders.wording import PAIR
from mscl_jax.fitting.inputs import Inputs
from mscl_jax.fitting.setup import Setup
from mscl_jax.models.bundle import Bundle
from mscl_jax.models.stored import reading_of
from mscl_jax.models.training_record import TrainingRecord
from mscl_jax.networks.architectures import Single
from mscl_jax.networks.tasks.choosing import task_for

UNCHECKED = (
    "The model has only the descriptions to go by, so it has no forecast, and its confidence is "
    "unchecked. mscl evaluate --pick chooses rows to label, and mscl update learns from them."
)
_SETTINGS = {"method": "erm", "model.head": "entailment", "model.projection_size": 0}


def save_described(config: Config, workdir: Path) -> None:
    require_vacant(workdir)
    model = _described(config)
    workdir.mkdir(parents=True, exist_ok=True)
    model.save(workdir / "model")


def _described(config: Config) -> Bundle:
    require(
        len(labels := tuple(sorted(config.entailment.parsed_words()))) > 1,
        "Give labelled texts, or descriptions of two labels or more.",
    )
    require(not config.data.target, "Scoring a target needs labelled texts. Leave it out.")
    pair = config.data.pair_column or "pair" * (PAIR in config.entailment.descriptions)
    chosen = {"encoder.name": USUAL_CHECKPOINT, "encoder.max_length": 256, "data.pair_column": pair}
    config, none = configure(config, _SETTINGS | chosen), Examples.of([])
    config.entailment.check_pairs(bool(pair))
    encoder = Inputs().encoder(Setup.of(config, devices.data_mesh()), none)
    assert encoder.load_words
    params = {"classifier": encoder.load_words(config.label_words(labels))}
    model = Single(encoder.spec, task_for(TaskSpec(labels, ()), config.data), config.model)
    return dataclasses.replace(
        Bundle(model, params | {"encoder": encoder.load_params()}, encoder.tokenizer),
        training_record=TrainingRecord.of(none),
        **reading_of(config.data),
    )
