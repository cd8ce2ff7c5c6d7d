"""`mscl auto` on one corpus, with cold caches and the targets held out. Run nothing beside it.

It also records what a random validation split would have forecast, and the sets that it would give.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np

import mscl_jax
from benchmarks.auto_corpora import CORPORA, RECORDS, data_settings
from benchmarks.harness import publish
from mscl_jax.models.prediction_sets import cut_for, fit_cuts, sets_of
from mscl_jax.racing.folder import TARGET_ANSWERS
from mscl_jax.racing.forecast import forecast
from mscl_jax.studies.sweeps.records import read_record
from mscl_jax.studies.sweeps.run_data import load_run_data

_COVERAGE, _MOST_VALIDATED = 0.9, 400


def _trust(workdir: Path, estimate: dict[str, Any]) -> dict[str, Any]:
    model, (_, splits) = mscl_jax.load(workdir), load_run_data(read_record(workdir), "")
    splits = splits.unseen()
    task, stored = model._bundle.task, np.load(workdir / TARGET_ANSWERS)
    targets, answers = splits.targets[stored["rows"]], stored["log_probabilities"]

    def sets(cuts: Any) -> dict[str, Any]:
        found = sets_of(task, answers, cut_for(cuts, _COVERAGE))
        holds = np.array(
            [label in given for label, given in zip(targets.labels, found, strict=True)]
        )
        sizes = np.array([len(given) for given in found])
        parts = targets.domain_rows().items()
        return {
            name: {"coverage": holds[at].mean(), "size": sizes[at].mean()} for name, at in parts
        }

    rows = splits.validation[
        np.random.default_rng(0).permutation(len(splits.validation))[:_MOST_VALIDATED]
    ]
    ours, parts = np.log(model.predict_proba(rows.texts)), rows.domain_rows().values()
    scores = [task.score(rows.labels[at], ours[at])[estimate["metric"]] for at in parts]
    sizes = [len(splits.train) // len(scores)] * len(scores)
    return {
        "left_out": {"estimate": estimate, "sets": sets(model._bundle.set_cuts)},
        "random_split": {
            "estimate": forecast(estimate["metric"], scores, [len(at) for at in parts], sizes),
            "sets": sets(fit_cuts(task, ours, task.encode(rows.labels))),
        },
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", choices=CORPORA)
    parser.add_argument("--budget", default="20m")
    parser.add_argument("--scratch", type=Path, default=Path("runs/auto_race"))
    parser.add_argument("--records", type=Path, default=RECORDS)
    options = parser.parse_args()
    workdir = options.scratch / f"{options.corpus}_{options.budget}"
    if workdir.exists():
        raise SystemExit(f"{workdir} exists, and a resumed race cannot be timed. Delete it.")
    data = [
        f"--config.{k}={v}" for k, v in data_settings(options.corpus).items() if "fraction" not in k
    ]
    command = [
        sys.executable,
        "-m",
        "mscl_jax.auto",
        f"--workdir={workdir}",
        f"--budget={options.budget}",
    ]
    start = time.monotonic()
    subprocess.run(
        command + data, check=True, env=os.environ | {"MSCL_CACHE_DIR": str(workdir / "cache")}
    )
    seconds = round(time.monotonic() - start, 1)

    results = json.loads((workdir / "results.json").read_text())
    kept = ["budget_seconds", "seconds", "chosen", "candidates", "left_out", "targets", "notes"]
    record = {name: results[name] for name in kept} | {"seconds_with_downloads": seconds}
    record["trust"] = _trust(workdir, results["estimate"])
    publish(record, options.records / options.corpus / f"auto_{options.budget}.json")


if __name__ == "__main__":
    main()
