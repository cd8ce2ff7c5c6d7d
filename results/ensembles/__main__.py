"""Joins the models that the frozen studies chose, and records each ensemble's scores here."""

import argparse
import tempfile
from pathlib import Path

import mscl_jax
from mscl_jax.commands import ensemble
from mscl_jax.commands.sweep import parse_request
from mscl_jax.data.loading import load_examples
from mscl_jax.inference.evaluation import score_domains
from mscl_jax.inference.label_shift import Adapting
from mscl_jax.inference.loading import load_model
from mscl_jax.reports.study import Study
from mscl_jax.runs.run_folder import FORMAT_VERSION
from mscl_jax.runtime.files import read_json, write_json
from mscl_jax.sweeps.records import group, read_records

_HERE = Path(__file__).parent
_WEIGHTS = {"frozen_pheme": ["1", "1"], "frozen_amazon": ["2", "1"]}


def _members(sweep: str) -> list[list[mscl_jax.Config]]:
    """For each target: each encoder's chosen run, and beside a single one, n-grams."""
    configs = {run.name: run.config for run in parse_request(sweep, [], [], []).expand()}
    (study,) = Study.each(read_records(_HERE.parent / sweep), None, test_split_only=False)
    chosen = group([run for runs in study.selected() for run in runs], ["data.target"])
    members = [[configs[run.name] for run in runs] for runs in chosen]
    return [own if len(own) > 1 else [*own, _with_ngrams(own[0])] for own in members]


def _with_ngrams(other: mscl_jax.Config) -> mscl_jax.Config:
    config = mscl_jax.Config(method="erm", data=other.data)
    config.encoder.name, config.ngrams.training = "ngrams", "svm"
    return config


def _record(sweep: str, members: list[mscl_jax.Config], scratch: Path) -> None:
    runs = [str(scratch / f"member_{number}") for number in range(len(members))]
    for config, run in zip(members, runs, strict=True):
        mscl_jax.fit(config, workdir=run)
    joined, data = scratch / "joined", members[0].data
    ensemble.main(["--model", *runs, "--weights", *_WEIGHTS[sweep], f"--output={joined}"])

    model, target = load_model(joined), load_examples(data).in_domains([data.target])
    scores = read_json(joined / "scores.json", FORMAT_VERSION)
    scores["adapted"] = score_domains(Adapting.of(model, model.profile), target)
    write_json(_HERE / sweep / f"{data.target}.json", scores, FORMAT_VERSION)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m results.ensembles", description=__doc__)
    parser.add_argument("sweep", choices=_WEIGHTS)
    name = parser.parse_args().sweep
    for each in _members(name):
        with tempfile.TemporaryDirectory() as folder:
            _record(name, each, Path(folder))
