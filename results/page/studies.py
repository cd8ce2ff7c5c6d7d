"""The committed records, by study and by method."""

import dataclasses
import functools
import statistics
from pathlib import Path
from typing import Any

from mscl_jax.core.files import read_json
from mscl_jax.studies.analysis.domains import FORMAT_VERSION, Analysis
from mscl_jax.studies.reports.estimates import Estimate
from mscl_jax.studies.reports.published import find_published
from mscl_jax.studies.reports.study import Runs, Study
from mscl_jax.studies.sweeps.records import PACKED, group, read_packed

RECORDS = Path(__file__).parents[1]
# Those of the sweep `benchmark`. The entailment checkpoint's card lists data like the starred ones:
# Amazon reviews, IMDB, Rotten Tomatoes and three corpora of emotions.
CORPORA = {
    "amazon": "Amazon*",
    "pheme": "PHEME",
    "fdu_mtl": "FDU-MTL*",
    "tweets": "Tweets",
    "languages": "Languages",
    "stance": "Stance",
    "issues": "Issues",
    "technical_debt": "Technical debt",
    "unfair_clauses": "Unfair clauses",
    "intents": "Intents",
    "emotions": "Emotions*",
    "sarcasm": "Sarcasm",
}
BEST = "best"  # No method, but erm with the settings of configs/best.py.
RATE_TRIALS = {"method": "erm", "seed": 0, "train.shorten_warmup": True}  # Of released_fewshot.
# What a study would have to be, to be the paper's own task.
_STANDS_FOR: dict[str, dict[str, Any]] = {
    "webis": {"data.train_size": 0},
    "fdu_mtl": {"data.corpus": "amazon20"},
}


@functools.cache
def studies(folder: str, test_split_only: bool = False) -> dict[str, Study]:
    """By the name of their data."""
    records = read_packed(RECORDS / folder / PACKED)
    found = Study.each(records, None, test_split_only)
    return {study.name: study for study in found}


def only_study(folder: str, test_split_only: bool = False) -> Study:
    (study,) = studies(folder, test_split_only).values()
    return study


def analyses() -> list[Analysis]:
    stored = read_json(RECORDS / "small_amazon" / "analysis" / "analysis.json", FORMAT_VERSION)
    return [Analysis(**run) for run in stored["runs"]]


def matching(runs: Runs, settings: dict[str, Any]) -> Runs:
    return [run for run in runs if settings.items() <= run.settings.items()]


def schedules() -> dict[str, dict[str, Any]]:
    """Those of released_fewshot. Source validation chose the tuned one's rate."""
    study = only_study("released_fewshot")
    (best,), *_ = study.best_first([[run] for run in matching(study.records, RATE_TRIALS)])
    tuned = {name: best.settings[name] for name in ["train.shorten_warmup", "train.learning_rate"]}
    return {"authors'": {"train.shorten_warmup": False}, "tuned": tuned}


def _on_shared_targets(study: Study) -> Study:
    """Without the targets that some method has yet to finish."""
    methods = len(group(study.records, ["method"]))
    by_target = group(study.records, ["data.target"])
    shared = [run for runs in by_target if len(group(runs, ["method"])) == methods for run in runs]
    return dataclasses.replace(study, records=shared)


@dataclasses.dataclass(frozen=True)
class Arm:
    """One method's runs under one condition."""

    study: Study
    runs: Runs

    @classmethod
    def of(cls, folder: str, method: str, condition: dict[str, Any] | None = None) -> "Arm":
        """Has only the seeds that finished on every target, so that all cells average alike.

        A folder with several data sets is named as in `small_webis/webis, cl`.
        """
        folder, _, data = folder.partition("/")
        study = _on_shared_targets(studies(folder)[data] if data else only_study(folder))
        name, averaging = ("erm", "ema") if method == BEST else (method, "none")
        settings = {"method": name, "averaging.kind": averaging, **(condition or {})}
        runs = matching(study.records, settings)
        whole = {seed for seed, *_ in study.mean_by_seed(runs)}
        return cls(study, [run for run in runs if run.settings["seed"] in whole])

    @property
    def published(self) -> float | None:
        """The paper's mean over the same targets, or over its own if it has none of these."""
        changes = _STANDS_FOR.get(self.runs[0].settings["data.corpus"], {})
        runs = [dataclasses.replace(run, settings=run.settings | changes) for run in self.runs]
        if not (published := find_published(self.study, runs)):
            return None
        shared = [published.scores[name] for name in self.study.domains if name in published.scores]
        return statistics.fmean(mean for mean, _ in shared or published.scores.values())


def gain(arm: Arm, base: Arm) -> Estimate | None:
    return arm.study.gain(arm.runs, base.runs)


def published_gain(arm: Arm, base: Arm) -> float | None:
    ours, theirs = arm.published, base.published
    return None if ours is None or theirs is None else ours - theirs
