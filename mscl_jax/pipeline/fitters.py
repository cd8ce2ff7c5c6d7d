"""The ways in which a run gets its model: by steps, by steps on cached vectors, or at once."""

import dataclasses
from typing import Any

from mscl_jax.adaptation import SYSTEMS
from mscl_jax.adaptation.stages import Stages
from mscl_jax.config.train import Tuning
from mscl_jax.data.ngram_hashing import NgramTokenizer
from mscl_jax.encoders.base import EncoderSource
from mscl_jax.inference.stored import StoredModel
from mscl_jax.methods import is_fitted_at_once
from mscl_jax.pipeline.prepared_data import PreparedData
from mscl_jax.runs import run_folder
from mscl_jax.runs.results import Results
from mscl_jax.runtime.progress import displayed_by
from mscl_jax.runtime.storage import Location
from mscl_jax.training import frozen_encoder
from mscl_jax.training.fitting import Fitted, fit_model
from mscl_jax.training.linear_fits import fit_linear
from mscl_jax.training.setup import Setup
from mscl_jax.training.trainer import Trainer


class Fitter:
    """What can be refused is refused on construction, before the run's folder is made."""

    def __init__(self, setup: Setup, data: PreparedData, encoder: EncoderSource) -> None:
        self.setup, self.data, self.encoder = setup, data, encoder

    def fit(self, folder: Location) -> tuple[Fitted[StoredModel], Results | None]:
        """The model; and if it adapted, its scores before that."""
        raise NotImplementedError

    def completed(self, model: Any) -> StoredModel:
        """The fitted model as it is to be saved."""
        return model


class _AtOnce(Fitter):
    def fit(self, folder: Location) -> tuple[Fitted[StoredModel], None]:
        setup, splits, tokenizer = self.setup, self.data.splits, self.encoder.tokenizer
        assert isinstance(tokenizer, NgramTokenizer)
        with displayed_by(setup.observer.row_display):
            model = fit_linear(setup.config, self.data.task, tokenizer, splits.train)
        model = dataclasses.replace(model, pair_columns=setup.pair_columns)
        return Fitted.without_steps(model, splits.validation), None


class _BySteps(Fitter):
    def __init__(self, setup: Setup, data: PreparedData, encoder: EncoderSource) -> None:
        super().__init__(setup, data, encoder)
        if encoder.load_words:
            encoder.load_words(setup.config.cloze.words_for(data.task.labels))  # It may lack one.
        self._trainer = Trainer(setup, data.task, data.splits.train, self._trained_encoder())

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


def fitter_for(setup: Setup, data: PreparedData, encoder: EncoderSource) -> Fitter:
    if is_fitted_at_once(setup.config):
        return _AtOnce(setup, data, encoder)
    is_frozen = setup.config.train.tuning == Tuning.FROZEN
    return (_OnVectors if is_frozen else _BySteps)(setup, data, encoder)
