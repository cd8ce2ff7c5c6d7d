"""Joins finished models into an ensemble, and calibrates it."""

import dataclasses
from collections.abc import Sequence

import numpy as np
from jax.sharding import Mesh

from mscl_jax.data.examples import Examples
from mscl_jax.data.splits import Splits, text_key
from mscl_jax.inference.cards import Evidence
from mscl_jax.inference.ensemble import Ensemble
from mscl_jax.inference.loading import load_model
from mscl_jax.inference.stored import StoredModel
from mscl_jax.runs.results import Results
from mscl_jax.runtime.storage import Location
from mscl_jax.sweeps.records import read_record, saw_target_text
from mscl_jax.sweeps.run_data import load_run_data
from mscl_jax.training.fitting import Fitted


def join(places: Sequence[Location], weights: Sequence[float], mesh: Mesh) -> Ensemble:
    return Ensemble.of([load_model(place) for place in places], weights).on(mesh)


def shared_splits(places: Sequence[Location], data_path: str) -> Splits | None:
    """For runs on the same data and targets: the rows that none of them has trained on."""
    if not all((place / "results.json").exists() for place in places):
        return None
    records = [read_record(place) for place in places]
    keys = {(repr(sorted(r.data_hashes.items())), r.settings["data.target"]) for r in records}
    if len(keys) > 1 or not all(record.finished["validation"]["n"] for record in records):
        return None
    each = [load_run_data(record, data_path)[1] for record in records]
    trained = {text_key(text) for splits in each for text in splits.train.texts}

    def unseen(examples: Examples) -> Examples:
        return examples[np.array([text_key(text) not in trained for text in examples.texts], bool)]

    validation, source_test = unseen(each[0].validation), unseen(each[0].source_test)
    if not len(validation):
        return None
    return dataclasses.replace(each[0], validation=validation, source_test=source_test)


def scored(
    ensemble: Ensemble, splits: Splits, places: Sequence[Location]
) -> tuple[StoredModel, Results]:
    fitted: Fitted[StoredModel] = Fitted.without_steps(ensemble, splits.validation)
    results = fitted.results(splits)
    results["saw_target_text"] = any(saw_target_text(read_record(p).settings) for p in places)
    evidence = Evidence().with_scores(results["targets"], results["saw_target_text"])
    return dataclasses.replace(fitted.bundle, evidence=evidence), results
