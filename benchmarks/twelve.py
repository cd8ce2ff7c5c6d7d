"""One entrant on one of the twelve corpora: it learns from the sources, and is then scored.

Scoring is outside the budget, and every entrant gets the same rows. Run nothing beside it.
"""

import argparse
import functools
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import mscl_jax
from benchmarks import twelve_peers
from benchmarks.descriptions import DESCRIPTIONS
from benchmarks.harness import publish
from benchmarks.twelve_corpora import CORPORA, columns_of, sample, sources_and_targets, write_rows
from benchmarks.twelve_records import RECORDS
from mscl_jax.data.examples import Examples
from mscl_jax.data.texts import copy_key
from mscl_jax.models.prediction_sets import cut_for, sets_of

_SCORED_ROWS, _COVERAGE = 3000, 0.9
# An entailment model needs up to half a second for each of these texts.
_FEWER_SCORED_ROWS = {"amazon": 1000, "fdu_mtl": 1000, "issues": 600, "emotions": 1200}
_KEPT = ["seconds", "chosen", "candidates", "estimate", "left_out", "notes"]
Entrant = Callable[[str, Examples, Examples, Path], dict[str, Any]]


def scored_rows(corpus: str, sources: Examples, targets: Examples) -> Examples:
    known = set(map(copy_key, sources.texts))
    unseen = targets[np.array([copy_key(text) not in known for text in targets.texts])]
    return sample(unseen, _FEWER_SCORED_ROWS.get(corpus, _SCORED_ROWS))


def _scores(folder: Path, rows: Examples) -> dict[str, Any]:
    model = mscl_jax.load(folder)._bundle
    answers = model.predict(rows.texts).log_probabilities
    sets = sets_of(model.task, answers, cut_for(model.set_cuts, _COVERAGE))
    holds = np.array([label in given for label, given in zip(rows.labels, sets, strict=True)])
    sizes = np.array([len(given) for given in sets])
    return {
        name: dict(model.task.score(rows.labels[at], answers[at]))
        | {"set_coverage": holds[at].mean(), "set_size": sizes[at].mean()}
        for name, at in rows.domain_rows().items()
    }


def _race(
    corpus: str,
    sources: Examples,
    rows: Examples,
    scratch: Path,
    budget: str = "10m",
    is_described: bool = False,
    checkout: Path = Path(),
    kept: Sequence[str] = (*_KEPT, "standard_errors"),
) -> dict[str, Any]:
    write_rows(table := scratch / "sources.csv", sources)
    flags = [f"--input={table}", f"--workdir={scratch / 'race'}", f"--budget={budget}"]
    flags += ["--pair-column=pair"] * ("pair" in columns_of(sources))
    if is_described:
        flags.append(f"--config.entailment.descriptions={json.dumps(DESCRIPTIONS[corpus])}")
    cold = {"MSCL_CACHE_DIR": str(scratch / "cache"), "PYTHONPATH": str(checkout.resolve())}
    start, command = time.monotonic(), [sys.executable, "-m", "mscl_jax.auto", *flags]
    subprocess.run(command, check=True, cwd=checkout, env=os.environ | cold)
    record = {"wall_seconds": round(time.monotonic() - start, 1)}
    results = json.loads((scratch / "race/results.json").read_text())
    scores = _scores(scratch / "race", rows)
    return record | {name: results[name] for name in kept} | {"targets": scores}


def _minilm(corpus: str, sources: Examples, rows: Examples, scratch: Path) -> dict[str, Any]:
    return twelve_peers.tune_minilm(corpus, sources, scratch) | {
        "targets": _scores(scratch / "run", rows)
    }


def main() -> None:
    entrants: dict[str, Entrant] = {
        "auto_10m": _race,
        "auto_1m": functools.partial(_race, budget="1m"),
        "auto_described": functools.partial(_race, is_described=True),
        "release_10m": lambda *given: _race(*given, checkout=options.release, kept=_KEPT),
        "minilm": _minilm,
        "tf_idf": twelve_peers.tf_idf,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("entrant", choices=entrants)
    parser.add_argument("corpus", choices=CORPORA)
    parser.add_argument("--release", type=Path, help="a checkout of commit 54fd6a8")
    parser.add_argument("--scratch", type=Path, default=Path("runs/twelve"))
    parser.add_argument("--records", type=Path, default=RECORDS)
    options = parser.parse_args()
    if options.entrant == "release_10m" and not options.release:
        parser.error("release_10m needs --release")
    if (scratch := options.scratch.resolve() / f"{options.corpus}_{options.entrant}").exists():
        parser.error(f"{scratch} exists, and a resumed race cannot be timed. Delete it.")
    scratch.mkdir(parents=True)
    sources, targets = sources_and_targets(options.corpus)
    rows = scored_rows(options.corpus, sources, targets)
    record = entrants[options.entrant](options.corpus, sources, rows, scratch)
    publish(record, options.records / options.corpus / f"{options.entrant}.json")


if __name__ == "__main__":
    main()
