"""Fits a model again by its own recipe, on its old rows and some new ones."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Self

import numpy as np

from mscl_jax.config.loading import configure
from mscl_jax.config.methods import Fitting, resolve_method
from mscl_jax.core import devices
from mscl_jax.core.errors import UserError, require
from mscl_jax.data.examples import Examples
from mscl_jax.data.sampling import Balance
from mscl_jax.data.splits import Splits
from mscl_jax.fitting.continuing import extended
from mscl_jax.fitting.fit import prepare
from mscl_jax.fitting.fitters import checked_method
from mscl_jax.fitting.inputs import SharedInputs
from mscl_jax.fitting.material import Material
from mscl_jax.fitting.setup import Setup
from mscl_jax.models.bundle import Bundle
from mscl_jax.models.corrected import Corrected
from mscl_jax.models.ensemble import Ensemble
from mscl_jax.models.stored import StoredModel
from mscl_jax.runs.recipes import config_of
from mscl_jax.updating.corrections import as_part
from mscl_jax.updating.judging import Contender, Judge, left_out

_WEIGHTS = 3.0, 12.0  # Of a new row, in old ones.
_LEAST_FOUND = 0.9  # Of the texts that a model trained on.
_MOST_JUDGED_ROWS = 10_000
_REPLAYED, _LEAST_REPLAYED, _EPOCHS = 4, 64, 2  # Old rows for each new one, where steps go on.
# Its last step is taken, since a few rows could not pick another.
_UNSELECTED = {"train.selection_metric": "auto", "train.eval_every": 10**9, "train.patience": 0}


def refits(model: StoredModel, old: Examples, judge: Judge) -> list[Contender]:
    """Raises a `UserError` with the reason if there can be none."""
    whole = model
    while isinstance(model, Corrected) and model.base.task.labels == whole.task.labels:
        model = model.base
    # Its corrections learned these, and a refit takes their place.
    later = whole.trained_on.holds(old.texts) & ~model.trained_on.holds(old.texts)
    members = model.members if isinstance(model, Ensemble) else (model,)
    parts = [_Part.of(member, old, later) for member in members]

    def refit(rows: Examples, weight: float, is_final: bool) -> StoredModel:
        fitted = tuple(part.refit(rows, weight, is_final) for part in parts)
        if isinstance(model, Ensemble):
            return dataclasses.replace(model, members=fitted)
        return fitted[0]

    def contender(weight: float) -> Contender:
        def answer(trained: np.ndarray, rows: np.ndarray) -> np.ndarray:
            trial = refit(judge.rows[trained], weight, is_final=False)
            return trial.predict(judge.rows.texts[rows]).log_probabilities

        final: Callable[[], StoredModel] = functools.partial(refit, judge.rows, weight, True)
        return Contender("refitted", weight, left_out(judge.folds, answer), final)

    is_cheap = not any(part.goes_on for part in parts)
    return list(map(contender, _WEIGHTS if is_cheap else _WEIGHTS[:1]))


@dataclasses.dataclass(frozen=True)
class _Part:
    model: StoredModel
    old: Examples  # In a random order.
    inputs: SharedInputs

    @classmethod
    def of(cls, model: StoredModel, old: Examples, later: np.ndarray) -> Self:
        if not (model.recipe and model.training_record):
            raise UserError("The model has no recipe on record.")
        is_found, trained = model.training_record.holds(old.texts), len(model.training_record.keys)
        require(
            (count := len(set(old.texts[is_found]))) >= _LEAST_FOUND * trained,
            f"The old table has only {count} of the {trained} texts that the model trained on.",
        )
        rows = np.random.default_rng(0).permutation(np.flatnonzero(is_found | later))
        return cls(model, old[rows], SharedInputs())

    @property
    def goes_on(self) -> bool:
        """From its weights, where training anew would take as long as it first did."""
        assert self.model.recipe
        return resolve_method(config_of(self.model.recipe)).fitter == Fitting.STEPS

    def refit(self, new: Examples, weight: float, is_final: bool) -> StoredModel:
        model, most = self.model, len(self.old) if is_final else _MOST_JUDGED_ROWS
        assert model.recipe
        config, previous = configure(config_of(model.recipe), _UNSELECTED), None
        if self.goes_on:
            assert isinstance(model, Bundle)
            previous, most = model.on_host(), max(_REPLAYED * len(new), _LEAST_REPLAYED)
            steps = {"train.max_steps": 0, "train.epochs": _EPOCHS, "train.probe_fraction": 0}
            config = configure(config, steps | {"averaging.kind": "none"})
        old = self.old[np.arange(min(most, len(self.old)))]
        if config.train.balance in {Balance.DOMAIN, Balance.BOTH}:
            # That already makes the new rows count as much as a whole source.
            weight *= min(len(new) * len(set(old.domains)) / len(old), 1)
        train = old + dataclasses.replace(new, weights=new.weights * weight)

        splits = Splits.of(train, train[np.arange(2 * self.goes_on)], model.task.labels)
        names = extended(previous, splits.task) if previous else splits.task
        task = dataclasses.replace(model.task, domains=names.domains, thresholds=())
        material = Material.of(config, checked_method(config), splits)
        material = dataclasses.replace(material, task=task, previous=previous)
        fitter = prepare(Setup.of(config, devices.data_mesh()), material, self.inputs)
        fitted = fitter.fit().bundle
        fitted = as_part(fitter.completed(fitted)) if is_final else fitted
        return dataclasses.replace(
            fitted.with_task(dataclasses.replace(fitted.task, thresholds=model.task.thresholds)),
            temperature=model.temperature,
            recipe=model.recipe,
            training_record=model.trained_on.with_texts(new),
        )
