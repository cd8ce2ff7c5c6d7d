"""The ways in which a run gets its model: by steps, by steps on cached vectors, or at once."""

import dataclasses
from typing import Any

from mscl_jax.adaptation import SYSTEMS
from mscl_jax.adaptation.stages import Stages
from mscl_jax.architectures import Single
from mscl_jax.config.train import Tuning
from mscl_jax.data.ngram_hashing import NgramTokenizer
from mscl_jax.encoders.base import EncoderSource
from mscl_jax.inference.bundle import Bundle
from mscl_jax.inference.exporters.huggingface import head_obstacle
from mscl_jax.inference.stored import StoredModel
from mscl_jax.methods import is_fitted_at_once
from mscl_jax.pipeline.prepared_data import PreparedData
from mscl_jax.pipeline.teaching import Lesson
from mscl_jax.runs import run_folder
from mscl_jax.runs.results import Results
from mscl_jax.runtime.progress import displayed_by
from mscl_jax.runtime.storage import Location
from mscl_jax.training import frozen_encoder
from mscl_jax.training.fitting import Fitted, fit_model
from mscl_jax.training.linear_fits import fit_linear, marks_and_shares
from mscl_jax.training.setup import Setup
from mscl_jax.training.solved_head import solve_head
from mscl_jax.training.trainer import Trainer


class Fitter:
    """What can be refused is refused on construction, before the run's folder is made."""

    def __init__(
        self, setup: Setup, data: PreparedData, encoder: EncoderSource, lesson: Lesson
    ) -> None:
        self.setup, self.data, self.encoder = setup, data, encoder
        self.lesson = lesson

    def fit(self, folder: Location) -> tuple[Fitted[StoredModel], Results | None]:
        """The model; and if it adapted, its scores before that."""
        raise NotImplementedError

    def export_obstacle(self) -> str | None:
        """Why transformers will have no classifier for the model, if it will not."""
        return head_obstacle(Single(self.encoder.spec, self.data.task, self.setup.config.model))

    def completed(self, model: Any) -> StoredModel:
        """The fitted model as it is to be saved."""
        return model


class _AtOnce(Fitter):
    def fit(self, folder: Location) -> tuple[Fitted[StoredModel], None]:
        setup, splits, tokenizer = self.setup, self.data.splits, self.encoder.tokenizer
        assert isinstance(tokenizer, NgramTokenizer)
        with displayed_by(setup.observer.row_display):
            model = fit_linear(
                setup.config, self.data.task, tokenizer, self.lesson.by_margin(self.data.task)
            )
        model = dataclasses.replace(model, **setup.columns)
        return Fitted.without_steps(model, splits.validation), None

    def export_obstacle(self) -> str:
        return "transformers has no linear models"


class _BySteps(Fitter):
    def __init__(
        self, setup: Setup, data: PreparedData, encoder: EncoderSource, lesson: Lesson
    ) -> None:
        super().__init__(setup, data, encoder, lesson)
        if encoder.load_words:
            encoder.load_words(setup.config.cloze.words_for(data.task.labels))  # It may lack one.
        rows, taught = self.lesson.examples, self.lesson.probabilities
        self._trainer = Trainer(setup, data.task, rows, self._trained_encoder(), taught=taught)

    def export_obstacle(self) -> str | None:
        return head_obstacle(self._trainer.learner.model.clone(encoder_spec=self.encoder.spec))

    def _trained_encoder(self) -> EncoderSource:
        return self.encoder

    def fit(self, folder: Location) -> tuple[Fitted[StoredModel], Results | None]:
        splits, adaptation = self.data.splits, self.setup.method.adaptation
        if not adaptation:
            return fit_model(self._trainer, splits.validation, folder), None
        first = run_folder.stage_folder(folder, "source_only")
        start = fit_model(self._trainer, splits.validation, first)
        source_only = start.results(splits)
        stages = Stages(self._trainer, splits.train, splits.validation, self.data.target, folder)
        return SYSTEMS[adaptation](stages, start.bundle), source_only


class _OnVectors(_BySteps):
    def _trained_encoder(self) -> EncoderSource:
        return frozen_encoder.stand_in(self.encoder, self.setup, self.data.fingerprint.file_hashes)

    def completed(self, model: Any) -> StoredModel:
        return frozen_encoder.with_encoder(model, self.encoder)


class _SolvedOnVectors(Fitter):
    def fit(self, folder: Location) -> tuple[Fitted[StoredModel], None]:
        setup, task, rows = self.setup, self.data.task, self.lesson.examples
        config, load_words = setup.config, self.encoder.load_words
        start = load_words(config.cloze.words_for(task.labels)) if load_words else None
        stand_in = frozen_encoder.stand_in(self.encoder, setup, self.data.fingerprint.file_hashes)
        marks, shares = marks_and_shares(config, task, rows)
        truth = (
            marks.astype(float) if self.lesson.probabilities is None else self.lesson.probabilities
        )
        vectors = frozen_encoder.vectors_of(stand_in, rows.texts)
        params = {
            "classifier": solve_head(task, vectors, truth, shares, config.train.head_cost, start)
        }
        model = Single(stand_in.spec, task, config.model)
        head = Bundle(model, params, stand_in.tokenizer, **setup.columns)
        return Fitted.without_steps(head.on(setup.mesh), self.data.splits.validation), None

    def completed(self, model: Any) -> StoredModel:
        return frozen_encoder.with_encoder(model, self.encoder)


def fitter_for(setup: Setup, data: PreparedData, encoder: EncoderSource, lesson: Lesson) -> Fitter:
    if is_fitted_at_once(setup.config):
        return _AtOnce(setup, data, encoder, lesson)
    if setup.config.train.head_cost:
        return _SolvedOnVectors(setup, data, encoder, lesson)
    is_frozen = setup.config.train.tuning == Tuning.FROZEN
    return (_OnVectors if is_frozen else _BySteps)(setup, data, encoder, lesson)
