"""A candidate's fits: one without each fold, and at last one on all the sources."""

import collections
import contextlib
import copy
import dataclasses
import re
import shutil
from collections.abc import Container
from pathlib import Path

import numpy as np

from mscl_jax.config.root import Config, flatten
from mscl_jax.config.rules import Rules
from mscl_jax.core import devices
from mscl_jax.core.errors import DamagedCheckpoint, UserError
from mscl_jax.core.files import read_arrays, read_json, write_arrays, write_json
from mscl_jax.core.process import bound_compiled_programs, release_freed_memory
from mscl_jax.data.config import DataConfig
from mscl_jax.data.labels import count_names
from mscl_jax.data.splits import make_splits
from mscl_jax.fitting import frozen_encoder
from mscl_jax.fitting.fit import prepare
from mscl_jax.fitting.fitters import Fitter, checked_method
from mscl_jax.fitting.inputs import SharedInputs
from mscl_jax.fitting.material import Material
from mscl_jax.fitting.setup import Observer, Setup
from mscl_jax.models.loading import load_model
from mscl_jax.models.stored import StoredModel
from mscl_jax.objectives.class_weights import as_setting, parse_weights
from mscl_jax.racing.folds import Share, Sources
from mscl_jax.runs import run_folder
from mscl_jax.runs.migration import StoredConfig, stored_form
from mscl_jax.runs.naming import RunNames

_VALIDATED_ROWS = 100  # They only pick a checkpoint. Left-out rows judge and calibrate.
_RECORD, _ANSWERS, _ANSWERS_OF_VERSION_1 = "config.json", "left_out.npz", "left_out.npy"
_UNKNOWN_LABEL = 5.0  # How far its logit lies below the others.
_ROWS_OF_VERSION_1 = re.compile(r"the first (\d+) source rows(?:, without fold (\d+))?")


def _stored_trials(folder: Path) -> dict[Share, dict[str, StoredConfig]]:
    """By their folders' names. The race's own record vouches for their data."""
    found: dict[Share, dict[str, StoredConfig]] = collections.defaultdict(dict)
    for path in folder.glob(f"*/{_RECORD}"):
        with contextlib.suppress(UserError, LookupError, TypeError):
            record = read_json(path, run_folder.FORMAT_VERSION)
            if named := _ROWS_OF_VERSION_1.search(record["config"]["data"]["path"]):
                record["share"] = int(named[1]), named[2] and int(named[2]) - 1
            stored = StoredConfig.of(record["config"])
            settings = stored.settings | flatten({"data": dataclasses.asdict(DataConfig())})
            found[Share(*record["share"])][path.parent.name] = dataclasses.replace(
                stored, settings=settings
            )
    return found


def _leave_out_absent_labels(config: Config, present: Container[str]) -> None:
    """From the settings that name labels, since the other folds may lack some."""
    if config.data.positive_label not in present and config.train.selection_metric != "positive_f1":
        config.data.positive_label = ""
    if (weights := config.train.class_weights) != "balanced":
        kept = {name: weight for name, weight in parse_weights(weights).items() if name in present}
        config.train.class_weights = as_setting(kept)


class Trials:
    """Each has a folder, for its answers or its model, and for checkpoints until it ends."""

    def __init__(self, sources: Sources, folder: Path, observer: Observer) -> None:
        self.inputs, self._sources, self._observer = SharedInputs(), sources, observer
        self._folder, self._stored = folder / "runs", _stored_trials(folder / "runs")
        self._whole: set[Path] = set()  # The final models that have been seen to load.

    def place(self, config: Config, share: Share) -> Path:
        stored = self._stored[share]
        name = RunNames(stored).name_of(dataclasses.replace(config, data=DataConfig()))
        return self._folder / (name if name in stored else f"{name}-{share.rows}-{share.fold}")

    def left_out_logits(
        self, config: Config, rows: int, fold: int, keeps_model: bool = False
    ) -> np.ndarray:
        """For that fold's judged rows among the first `rows`, uncalibrated."""
        sources, place = self._sources, self.place(config, share := Share(rows, fold))
        at, task = sources.judged_at[sources.judged_at < rows], sources.task
        if not len(texts := sources.rows.texts[at[sources.folds[at] == fold]]):
            return np.zeros((0, len(task.labels)), np.float32)
        if (stored := self._stored_answers(place, len(texts))) is not None:
            return stored
        fitter, fitted = self._fit(config, share, place)
        if keeps_model:
            self._store(fitter.completed(fitted), place)
        model = dataclasses.replace(fitted, temperature=1.0)
        known = model.task.logits(model.predict(texts).log_probabilities)
        least = np.minimum(known.min(axis=1, keepdims=True), 0) - _UNKNOWN_LABEL
        logits = np.tile(least, len(task.labels)).astype(np.float32)
        logits[:, [task.labels.index(label) for label in model.task.labels]] = known
        write_arrays(place / _ANSWERS, logits=logits)
        shutil.rmtree(place / "checkpoints", ignore_errors=True)
        return logits

    def _stored_answers(self, place: Path, count: int) -> np.ndarray | None:
        """None if they are missing or damaged."""
        with contextlib.suppress(OSError, ValueError, EOFError):
            old = place / _ANSWERS_OF_VERSION_1  # It also has rows that another fold has copies of.
            if old.exists() and not self._sources.is_copied.any():
                logits = np.load(old, allow_pickle=False)
            else:
                (logits,) = read_arrays(place / _ANSWERS, "logits")
            return logits if logits.shape == (count, len(self._sources.task.labels)) else None
        return None

    def has_model(self, config: Config, share: Share) -> bool:
        if (place := self.place(config, share)) not in self._whole:
            with contextlib.suppress(UserError):
                load_model(place)
                self._whole.add(place)
        return place in self._whole

    def train_model(self, config: Config, share: Share) -> None:
        fitter, model = self._fit(config, share, place := self.place(config, share))
        self._store(fitter.completed(model), place)
        shutil.rmtree(place / "checkpoints", ignore_errors=True)

    def _store(self, model: StoredModel, place: Path) -> None:
        model.save(place / "model")
        self._whole.add(place)

    def model(self, config: Config, share: Share) -> StoredModel:
        return load_model(self.place(config, share))

    def drop_large_files(self, kept: set[Path]) -> None:
        for place in set(self._folder.glob("*")) - kept:
            for part in ["model", "checkpoints"]:
                shutil.rmtree(place / part, ignore_errors=True)

    def _fit(self, config: Config, share: Share, place: Path) -> tuple[Fitter, StoredModel]:
        bound_compiled_programs()
        release_freed_memory()  # The last fit's, which is too scattered for this one to reuse.
        stored = self._stored[share].get(place.name)
        if not stored:
            write_json(
                place / _RECORD,
                {"config": stored_form(config), "share": share},
                run_folder.FORMAT_VERSION,
            )
        fitter = self._fitter(config, share, stored.rules if stored else Rules())
        if fitter.is_frozen:
            # One pass over all the folds' texts fills its batches, and loads the encoder once.
            read = frozen_encoder.cached(fitter.encoder, fitter.setup).vectors_of
            key, texts = (
                (config.encoder, config.cloze, config.entailment, share.rows),
                self._sources.rows.texts[: share.rows],
            )
            self.inputs.reuse("vectors", key, lambda: read and len(read(texts)))
        try:
            return fitter, fitter.fit(place).bundle
        except DamagedCheckpoint:
            shutil.rmtree(place / "checkpoints")
            return fitter, fitter.fit(place).bundle

    def _fitter(self, config: Config, share: Share, rules: Rules) -> Fitter:
        sources, config = self._sources, copy.deepcopy(config)
        rows = sources.rows[np.flatnonzero(sources.folds[: share.rows] != share.fold)]
        if share.fold is not None:
            _leave_out_absent_labels(config, count_names(sources.trained_on(share).labels))
        kept = {
            name: getattr(config.data, name)
            for name in ["positive_label", "multi_label", "validation_fraction"]
        }
        division = DataConfig(validation_size=_VALIDATED_ROWS, **kept)
        splits = make_splits(rows, division, version=rules.split_version).unseen()
        setup = dataclasses.replace(
            Setup.of(config, devices.data_mesh()),
            observer=self._observer,
            rules=rules,
            saves_last_step=False,
        )
        return prepare(setup, Material.of(config, checked_method(config), splits), self.inputs)
