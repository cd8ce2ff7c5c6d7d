"""Joins the models that the frozen studies chose, and records each ensemble's scores here."""

import argparse
import dataclasses
import tempfile
from pathlib import Path

import mscl_jax
from mscl_jax.commands.sweep import parse_request
from mscl_jax.data.loading import load_examples
from mscl_jax.inference.bundle import Bundle
from mscl_jax.inference.ensemble import Ensemble
from mscl_jax.inference.evaluation import score_domains
from mscl_jax.inference.label_shift import Adapting
from mscl_jax.inference.loading import load_model
from mscl_jax.inference.stored import StoredModel
from mscl_jax.pipeline.inputs import Inputs
from mscl_jax.reports.study import Study
from mscl_jax.runs.run_folder import FORMAT_VERSION
from mscl_jax.runtime.devices import data_mesh
from mscl_jax.runtime.files import write_json
from mscl_jax.sweeps import ensembles
from mscl_jax.sweeps.records import group, read_records
from mscl_jax.training.frozen_encoder import stand_in
from mscl_jax.training.setup import Setup

_HERE = Path(__file__).parent
_WEIGHTS = {"frozen_pheme": [1.0, 1.0], "frozen_amazon": [2.0, 1.0]}


def _members(sweep: str) -> list[list[mscl_jax.Config]]:
    """For each target: each encoder's chosen run, and beside a single one, n-grams."""
    runs = parse_request(sweep, [], [], []).expand(_HERE.parent / sweep)
    configs = {run.name: run.config for run in runs}
    (study,) = Study.each(read_records(_HERE.parent / sweep), None, test_split_only=False)
    chosen = group([run for runs in study.selected() for run in runs], ["data.target"])
    members = [[configs[run.name] for run in runs] for runs in chosen]
    return [own if len(own) > 1 else [*own, _with_ngrams(own[0])] for own in members]


def _with_ngrams(other: mscl_jax.Config) -> mscl_jax.Config:
    config = mscl_jax.Config(method="erm", data=other.data)
    config.encoder.name, config.ngrams.training = "ngrams", "svm"
    return config


def _trained(config: mscl_jax.Config, folder: Path) -> StoredModel:
    """A frozen encoder gives way to its cached vectors, which `mscl ensemble` would recompute."""
    mscl_jax.fit(config, workdir=folder)
    model, setup = load_model(folder), Setup.of(config, data_mesh())
    if not isinstance(model, Bundle):
        return model
    vectors = stand_in(Inputs().encoder(setup, load_examples(config.data)), setup, {})
    head = model.model.clone(encoder_spec=vectors.spec)
    params = {name: part for name, part in model.params.items() if name != "encoder"}
    return dataclasses.replace(model, model=head, params=params, tokenizer=vectors.tokenizer)


def _record(sweep: str, members: list[mscl_jax.Config], scratch: Path) -> None:
    runs = [scratch / f"member_{number}" for number in range(len(members))]
    joined = Ensemble.of([*map(_trained, members, runs)], _WEIGHTS[sweep]).on(data_mesh())
    splits = ensembles.shared_splits(joined, runs, "")
    assert splits
    model, scores = ensembles.scored(joined, splits, runs)
    adapted = score_domains(Adapting.of(model, model.profile), splits.targets)
    record = _HERE / sweep / f"{members[0].data.target}.json"
    write_json(record, {**scores, "adapted": adapted}, FORMAT_VERSION)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m results.ensembles", description=__doc__)
    parser.add_argument("sweep", choices=_WEIGHTS)
    name = parser.parse_args().sweep
    for each in _members(name):
        with tempfile.TemporaryDirectory() as folder:
            _record(name, each, Path(folder))
