"""A candidate's runs: one without each fold, and at last one on all the sources."""

import dataclasses
import io
import shutil
from collections.abc import Callable
from pathlib import Path

import numpy as np

from mscl_jax.config.loading import configure
from mscl_jax.config.root import Config
from mscl_jax.config.train import Tuning
from mscl_jax.data.config import DataConfig
from mscl_jax.data.examples import Examples
from mscl_jax.inference.loading import load_model
from mscl_jax.inference.predictor import Predictor
from mscl_jax.inference.stored import StoredModel
from mscl_jax.pipeline.inputs import SharedInputs
from mscl_jax.pipeline.running import run
from mscl_jax.racing.folds import Sources
from mscl_jax.runs.fingerprint import file_hashes_of
from mscl_jax.runs.run_folder import config_hash
from mscl_jax.runtime import devices
from mscl_jax.runtime.files import write_bytes
from mscl_jax.runtime.process import bound_compiled_programs
from mscl_jax.sweeps import folder
from mscl_jax.training import frozen_encoder
from mscl_jax.training.setup import Observer, Setup

_VALIDATED_ROWS = 100  # They only pick a checkpoint. Left-out rows judge and calibrate.
_ANSWERS = "left_out.npy"
_UNKNOWN_LABEL = 5.0  # How far its logit lies below the others.


class _Rows(SharedInputs):
    rows: Examples

    def examples(self, config: Config) -> Examples:
        return self.rows


class Trials:
    """Its folder is laid out as a sweep's, and a run that was stopped resumes."""

    def __init__(self, sources: Sources, sweep: Path, observer: Observer) -> None:
        self.inputs, self._sources, self._sweep, self._observer = _Rows(), sources, sweep, observer
        self._read: object = None

    def _planned(self, config: Config, rows: int, fold: int | None) -> tuple[Config, Path]:
        """The rows have been read and split already, so the config's data only names them."""
        own, left_out = configure(config, {}), "" if fold is None else f", without fold {fold + 1}"
        kept = [
            "positive_label",
            "multi_label",
            "text_column",
            "pair_column",
            "validation_fraction",
        ]
        own.data = DataConfig(
            path=f"(the first {rows} source rows{left_out})",
            validation_size=_VALIDATED_ROWS,
            **{name: getattr(config.data, name) for name in kept},
        )
        if fold is not None and config.train.selection_metric != "positive_f1":
            own.data.positive_label = ""  # The other folds may lack it.
        return own, Path(folder.run_folder(self._sweep, config_hash(own)))

    def left_out_logits(self, config: Config, rows: int, fold: int) -> np.ndarray:
        """For that fold's judged rows among the first `rows`, uncalibrated."""
        sources, (own, place) = self._sources, self._planned(config, rows, fold)
        at = sources.judged_at[sources.judged_at < rows]
        texts = sources.rows.texts[at[sources.folds[at] == fold]]
        if not len(texts):
            return np.zeros((0, len(sources.task.labels)), np.float32)

        def answer(model: Predictor) -> None:
            assert isinstance(model, StoredModel)
            raw = dataclasses.replace(model, temperature=1.0).predict(texts).log_probabilities
            known, task = model.task.logits(raw), sources.task
            least = np.minimum(known.min(axis=1, keepdims=True), 0) - _UNKNOWN_LABEL
            logits = np.tile(least, len(task.labels)).astype(np.float32)
            logits[:, [task.labels.index(label) for label in model.task.labels]] = known
            np.save(buffer := io.BytesIO(), logits)
            write_bytes(place / _ANSWERS, buffer.getvalue())

        if not (place / _ANSWERS).exists():
            self._read_ahead(own, rows)
            self._run(own, place, np.flatnonzero(sources.folds[:rows] != fold), answer)
        return np.load(place / _ANSWERS, allow_pickle=False)

    def _read_ahead(self, config: Config, rows: int) -> None:
        """One pass over all the folds' texts fills its batches, and loads the encoder once."""
        if config.train.tuning == Tuning.FROZEN and self._read != (
            key := (config.encoder, config.cloze, rows)
        ):
            setup, sample = (
                Setup.of(config, devices.data_mesh()),
                self._sources.rows[np.arange(rows)],
            )
            encoder = frozen_encoder.stand_in(
                self.inputs.encoder(setup, sample), setup, file_hashes_of(config)
            )
            frozen_encoder.vectors_of(encoder, sample.texts)
            self._read = key

    def final_place(self, config: Config, rows: int) -> Path:
        return self._planned(config, rows, None)[1]

    def has_final_model(self, config: Config, rows: int) -> bool:
        place = self.final_place(config, rows)
        return (place / "model").exists() and folder.is_finished(self._sweep, place.name)

    def final_model(self, config: Config, rows: int) -> StoredModel:
        own, place = self._planned(config, rows, None)
        if not self.has_final_model(config, rows):
            self._run(own, place, np.arange(rows), None)
        return load_model(place)

    def drop_large_files(self, kept: set[Path]) -> None:
        for place in set(self._sweep.glob("runs/*")) - kept:
            for part in ["model", "checkpoints"]:
                shutil.rmtree(place / part, ignore_errors=True)

    def _run(
        self, config: Config, place: Path, rows: np.ndarray, use: Callable[[Predictor], None] | None
    ) -> None:
        self.inputs.rows = self._sources.rows[rows]
        folder.mark_untidy(place)
        run(config, place, self.inputs, self._observer, use)
        folder.tidy(self._sweep, place.name, folder.Keep.MODEL)
        bound_compiled_programs()
