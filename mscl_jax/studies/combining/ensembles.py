"""Joins finished models into an ensemble, and calibrates it."""

import dataclasses
import logging
from collections.abc import Sequence

from jax.sharding import Mesh

from mscl_jax.core.errors import require
from mscl_jax.core.storage import Location
from mscl_jax.data.examples import Examples
from mscl_jax.data.labels import count_names
from mscl_jax.data.splits import SPLIT_VERSION, Splits
from mscl_jax.fitting.fitted import Fitted
from mscl_jax.fitting.frozen_encoder import through_cache
from mscl_jax.fitting.results import Results
from mscl_jax.models.bundle import Bundle
from mscl_jax.models.cards import Evidence
from mscl_jax.models.ensemble import Ensemble
from mscl_jax.models.loading import load_model
from mscl_jax.models.stored import StoredModel
from mscl_jax.models.training_record import TrainingRecord
from mscl_jax.reading.partly_labelled import is_labelled
from mscl_jax.studies.sweeps.records import read_record, saw_target_text
from mscl_jax.studies.sweeps.run_data import load_run_data

_logger = logging.getLogger(__name__)
_OF_A_RUN = "config.json", "results.json"
_LEAST_CALIBRATED = 20  # Fewer cannot place even the 90% cut of a prediction set with any margin.


def join(places: Sequence[Location], weights: Sequence[float], mesh: Mesh) -> Ensemble:
    """Ready to predict. Its frozen encoders read through the cache."""
    ensemble = Ensemble.of([load_model(place) for place in places], weights).on(mesh)
    members = (through_cache(m, mesh) if isinstance(m, Bundle) else m for m in ensemble.members)
    return dataclasses.replace(ensemble, members=tuple(members))


def shared_splits(ensemble: Ensemble, places: Sequence[Location], data_path: str) -> Splits | None:
    """For runs on the same data and targets: the rows that none of them has trained on."""
    if not all((place / name).exists() for place in places for name in _OF_A_RUN):
        return None
    records = [read_record(place) for place in places]
    keys = {(repr(sorted(r.data_hashes.items())), r.settings["data.target"]) for r in records}
    if len(keys) > 1 or not all(record.finished["validation"]["n"] for record in records):
        return None
    each = [load_run_data(record, data_path)[1] for record in records]
    # A run of an early release has no record, but its data says what it trained on.
    learned = TrainingRecord.joined(
        [ensemble.trained_on, *(TrainingRecord.of(splits.train) for splits in each)]
    )
    if learned.holds(each[0].validation.texts).all():
        return None
    return dataclasses.replace(each[0], version=SPLIT_VERSION).unseen(learned)


def scored(
    ensemble: Ensemble, splits: Splits, places: Sequence[Location]
) -> tuple[StoredModel, Results]:
    fitted: Fitted[StoredModel] = Fitted.without_steps(ensemble, splits.validation)
    saw = any(
        member.evidence.saw_target_text or saw_target_text(read_record(place).settings)
        for member, place in zip(ensemble.members, places, strict=True)
    )
    results = fitted.results(splits, ensemble.trained_on, saw)
    evidence = Evidence().with_scores(results, ensemble.trained_on)
    return dataclasses.replace(fitted.bundle, evidence=evidence), results


def calibrated(ensemble: Ensemble, examples: Examples) -> StoredModel:
    """On those of the rows that it has not trained on, and that are not kept for testing."""
    strange = sorted(count_names(examples.labels).keys() - set(ensemble.task.labels))
    require(not strange, f"The models lack the labels {strange[:20]}. Drop those rows.")
    examples = examples[is_labelled(examples)]
    is_trained, is_test = ensemble.trained_on.holds(examples.texts), examples.splits == "test"
    usable = examples[~is_trained & ~is_test]
    counts = (
        f"{is_trained.sum()} were trained on, and {(is_test & ~is_trained).sum()} are test rows"
    )
    require(
        len(set(usable.texts)) >= _LEAST_CALIBRATED and len(set(usable.labels)) > 1,
        f"Calibrating needs {_LEAST_CALIBRATED} different texts or more, with two labels or more "
        f"among them. Of these {len(examples)} labelled rows, {counts}. Give other labelled rows.",
    )
    _logger.info("Calibrating on %d of %d rows: %s.", len(usable), len(examples), counts)
    return Fitted.without_steps(ensemble, usable).bundle
