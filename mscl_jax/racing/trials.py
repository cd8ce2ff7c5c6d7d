"""A candidate's runs: one without each fold, and at last one on all the sources."""

import contextlib
import dataclasses
import shutil
from collections.abc import Callable
from pathlib import Path

import numpy as np

from mscl_jax.config.loading import configure
from mscl_jax.config.root import Config
from mscl_jax.config.train import Tuning
from mscl_jax.data.config import DataConfig
from mscl_jax.data.examples import Examples
from mscl_jax.errors import Damaged, DamagedCheckpoint, UserError
from mscl_jax.inference.loading import load_model
from mscl_jax.inference.predictor import Predictor
from mscl_jax.inference.stored import StoredModel
from mscl_jax.pipeline.inputs import SharedInputs
from mscl_jax.pipeline.running import run
from mscl_jax.racing.folds import Sources
from mscl_jax.runs.fingerprint import file_hashes_of
from mscl_jax.runs.naming import RunNames, stored_configs
from mscl_jax.runtime import devices
from mscl_jax.runtime.files import read_arrays, write_arrays
from mscl_jax.runtime.process import bound_compiled_programs
from mscl_jax.sweeps import folder
from mscl_jax.training import frozen_encoder
from mscl_jax.training.setup import Observer, Setup

_VALIDATED_ROWS = 100  # They only pick a checkpoint. Left-out rows judge and calibrate.
_ANSWERS, _ANSWERS_OF_VERSION_1 = "left_out.npz", "left_out.npy"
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
        self._names = RunNames(stored_configs(sweep.glob("runs/*")))
        self._whole: set[Path] = set()  # The final models that have been seen to load.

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
        return own, Path(folder.run_folder(self._sweep, self._names.name_of(own)))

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
            write_arrays(place / _ANSWERS, logits=logits)

        if (stored := self._stored_answers(place, len(texts))) is not None:
            return stored
        self._read_ahead(own, rows)
        self._run(own, place, np.flatnonzero(sources.folds[:rows] != fold), answer)
        return read_arrays(place / _ANSWERS, "logits")[0]

    def _stored_answers(self, place: Path, count: int) -> np.ndarray | None:
        """None if they are missing or damaged."""
        with contextlib.suppress(OSError, ValueError, EOFError):
            # Version 1 also answered the rows that another fold has copies of.
            if (
                old := place / _ANSWERS_OF_VERSION_1
            ).exists() and not self._sources.is_copied.any():
                logits = np.load(old, allow_pickle=False)
            else:
                (logits,) = read_arrays(place / _ANSWERS, "logits")
            return logits if logits.shape == (count, len(self._sources.task.labels)) else None
        return None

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
        if place not in self._whole and folder.is_finished(self._sweep, place.name):
            with contextlib.suppress(UserError):
                load_model(place)
                self._whole.add(place)
        return place in self._whole

    def final_model(self, config: Config, rows: int) -> StoredModel:
        own, place = self._planned(config, rows, None)
        if not self.has_final_model(config, rows):
            self._run(own, place, np.arange(rows), None)
            self._whole.add(place)
        return load_model(place)

    def drop_large_files(self, kept: set[Path]) -> None:
        for place in set(self._sweep.glob("runs/*")) - kept:
            for part in ["model", "checkpoints"]:
                shutil.rmtree(place / part, ignore_errors=True)

    def _run(
        self, config: Config, place: Path, rows: np.ndarray, use: Callable[[Predictor], None] | None
    ) -> None:
        self.inputs.rows = self._sources.rows[rows]
        if folder.is_finished(self._sweep, place.name) or not (place / "config.json").exists():
            shutil.rmtree(place, ignore_errors=True)  # What it should have left is lost.
        try:
            folder.mark_untidy(place)
            run(config, place, self.inputs, self._observer, use)
        except (Damaged, DamagedCheckpoint):
            shutil.rmtree(place)
            folder.mark_untidy(place)
            run(config, place, self.inputs, self._observer, use)
        folder.tidy(self._sweep, place.name, folder.Keep.MODEL)
        bound_compiled_programs()
