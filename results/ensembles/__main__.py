"""Joins the models that the frozen studies chose, and records each ensemble's scores here."""

import argparse
import tempfile
from pathlib import Path
from typing import Any

import mscl_jax
from mscl_jax.config.loading import FIELDS, configure
from mscl_jax.config.root import Config
from mscl_jax.core.devices import data_mesh
from mscl_jax.core.files import write_json
from mscl_jax.models.evaluation import score_domains
from mscl_jax.models.label_shift import Adapting
from mscl_jax.runs.run_folder import FORMAT_VERSION
from mscl_jax.studies.combining import ensembles
from mscl_jax.studies.reports.study import Study
from mscl_jax.studies.sweeps.records import group, read_records

_HERE = Path(__file__).parent
_NGRAMS = {"encoder.name": "ngrams", "ngrams.training": "svm"}
_MIDDLE_LAYER = {
    "encoder.name": "FacebookAI/roberta-base",
    "encoder.layer": 8,
    "encoder.pooling": "mean",
    "model.projection_size": 0,
    "train.tuning": "frozen",
    "train.head_cost": 1.0,
}
_BALANCED = {"train.balance": "both"}
# By sweep: the members beside its chosen runs, and the weights of all.
_RECIPES: dict[str, tuple[list[dict[str, Any]], list[float]]] = {
    "frozen_pheme": ([], [1.0, 1.0]),
    "frozen_amazon": ([_NGRAMS], [2.0, 1.0]),
    "entailment_pheme": ([_MIDDLE_LAYER | _BALANCED, _NGRAMS | _BALANCED], [2.0, 2.0, 1.0]),
}


def _members(sweep: str) -> list[list[mscl_jax.Config]]:
    """For each target: each encoder's chosen run, and then the recipe's own members."""
    (study,) = Study.each(read_records(_HERE.parent / sweep), None, test_split_only=False)
    chosen = group([run for runs in study.selected() for run in runs], ["data.target"])
    members = [
        [configure(Config(), {f: run.settings[f] for f in FIELDS}) for run in runs]
        for runs in chosen
    ]
    further, _ = _RECIPES[sweep]
    return [
        own + [configure(Config(method="erm", data=own[0].data), more) for more in further]
        for own in members
    ]


def _record(sweep: str, members: list[mscl_jax.Config], scratch: Path) -> None:
    runs = [scratch / f"member_{number}" for number in range(len(members))]
    for config, run in zip(members, runs, strict=True):
        mscl_jax.fit(config, workdir=run)
    joined = ensembles.join(runs, _RECIPES[sweep][1], data_mesh())
    splits = ensembles.shared_splits(joined, runs, "")
    assert splits
    model, scores = ensembles.scored(joined, splits, runs)
    adapted = score_domains(Adapting.of(model), splits.targets)
    record = _HERE / sweep / f"{members[0].data.target}.json"
    write_json(record, {**scores, "adapted": adapted}, FORMAT_VERSION)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m results.ensembles", description=__doc__)
    parser.add_argument("sweep", choices=_RECIPES)
    name = parser.parse_args().sweep
    for each in _members(name):
        with tempfile.TemporaryDirectory() as folder:
            _record(name, each, Path(folder))
