"""The committed records, by study and by method."""

import dataclasses
import functools
import statistics
from pathlib import Path
from typing import Any

from mscl_jax.analyze import FORMAT_VERSION
from mscl_jax.experiments.analysis import Analysis
from mscl_jax.experiments.estimates import Estimate
from mscl_jax.experiments.published import find_published
from mscl_jax.experiments.records import read_records
from mscl_jax.experiments.study import Runs, Study
from mscl_jax.files import read_json

RECORDS = Path(__file__).parents[1]
BEST = "best"  # No method, but erm with the settings of configs/best.py.


@functools.cache
def studies(folder: str, test_split_only: bool = False) -> dict[str, Study]:
    """By the name of their data."""
    found = Study.each(read_records(RECORDS / folder), None, test_split_only)
    return {study.name: study for study in found}


def only_study(folder: str, test_split_only: bool = False) -> Study:
    (study,) = studies(folder, test_split_only).values()
    return study


def analyses() -> list[Analysis]:
    stored = read_json(RECORDS / "small_amazon" / "analysis" / "analysis.json", FORMAT_VERSION)
    return [Analysis(**run) for run in stored["runs"]]


def matching(runs: Runs, settings: dict[str, Any]) -> Runs:
    return [run for run in runs if settings.items() <= run.settings.items()]


@dataclasses.dataclass(frozen=True)
class Arm:
    """One method's runs under one condition."""

    study: Study
    runs: Runs

    @classmethod
    def of(cls, folder: str, method: str, condition: dict[str, Any] | None = None) -> "Arm":
        """Has only the seeds that finished on every target, so that all cells average alike."""
        study = only_study(folder)
        name, averaging = ("erm", "ema") if method == BEST else (method, "none")
        settings = {"method": name, "averaging.kind": averaging, **(condition or {})}
        runs = matching(study.records, settings)
        whole = {seed for seed, *_ in study.mean_by_seed(runs)}
        return cls(study, [run for run in runs if run.settings["seed"] in whole])

    @property
    def scores(self) -> dict[tuple[str, tuple[int, ...]], float]:
        """By target and seed."""
        return {
            (domain, seed): score
            for domain in self.study.domains
            for seed, score in self.study.by_seed(self.runs, domain).items()
        }

    @property
    def published(self) -> float | None:
        """The paper's mean over its own targets."""
        published = find_published(self.study, self.runs)
        return statistics.fmean(m for m, _ in published.scores.values()) if published else None


def gain(arm: Arm, base: Arm) -> Estimate | None:
    """Of the runs that share a target and a seed: over the targets, or over a sole target's seeds.

    One target's seeds are not independent draws of an unseen domain, so they count once.
    """
    ours, theirs = arm.scores, base.scores
    by_target = [
        [ours[pair] - theirs[pair] for pair in ours if pair in theirs and pair[0] == target]
        for target in arm.study.domains
    ]
    return Estimate.of(map(statistics.fmean, by_target) if len(by_target) > 1 else by_target[0])


def published_gain(arm: Arm, base: Arm) -> float | None:
    ours, theirs = arm.published, base.published
    return None if ours is None or theirs is None else ours - theirs
