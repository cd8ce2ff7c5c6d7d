"""Joins the models that the frozen studies chose, and records each ensemble's scores here."""

import argparse
import tempfile
from pathlib import Path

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
_WEIGHTS = {"frozen_pheme": [1.0, 1.0], "frozen_amazon": [2.0, 1.0]}


def _members(sweep: str) -> list[list[mscl_jax.Config]]:
    """For each target: each encoder's chosen run, and beside a single one, n-grams."""
    (study,) = Study.each(read_records(_HERE.parent / sweep), None, test_split_only=False)
    chosen = group([run for runs in study.selected() for run in runs], ["data.target"])
    members = [
        [configure(Config(), {f: run.settings[f] for f in FIELDS}) for run in runs]
        for runs in chosen
    ]
    return [
        same_target if len(same_target) > 1 else [*same_target, _with_ngrams(same_target[0])]
        for same_target in members
    ]


def _with_ngrams(other: mscl_jax.Config) -> mscl_jax.Config:
    config = mscl_jax.Config(method="erm", data=other.data)
    config.encoder.name, config.ngrams.training = "ngrams", "svm"
    return config


def _record(sweep: str, members: list[mscl_jax.Config], scratch: Path) -> None:
    runs = [scratch / f"member_{number}" for number in range(len(members))]
    for config, run in zip(members, runs, strict=True):
        mscl_jax.fit(config, workdir=run)
    joined = ensembles.join(runs, _WEIGHTS[sweep], data_mesh())
    splits = ensembles.shared_splits(joined, runs, "")
    assert splits
    model, scores = ensembles.scored(joined, splits, runs)
    adapted = score_domains(Adapting.of(model), splits.targets)
    record = _HERE / sweep / f"{members[0].data.target}.json"
    write_json(record, {**scores, "adapted": adapted}, FORMAT_VERSION)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m results.ensembles", description=__doc__)
    parser.add_argument("sweep", choices=_WEIGHTS)
    name = parser.parse_args().sweep
    for each in _members(name):
        with tempfile.TemporaryDirectory() as folder:
            _record(name, each, Path(folder))
