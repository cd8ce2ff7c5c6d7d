"""Runs on one data set: which are alike, what they scored, and which settings validation picks."""

import dataclasses
import functools
import itertools
import statistics
from collections.abc import Collection
from typing import Any, cast

from mscl_jax.config.root import Config, fields_marked, flatten, is_of_an_objective
from mscl_jax.core.errors import require
from mscl_jax.core.roles import Role, Trait
from mscl_jax.fitting.results import Results
from mscl_jax.networks.tasks.base import metric_of
from mscl_jax.studies.reports.estimates import Estimate
from mscl_jax.studies.reports.versions import by_version
from mscl_jax.studies.sweeps.records import CODE, RunRecord, describe, group, result_fields, varying

_LEFT_OUT = "data.validation_domain"
_SEEDS, _SPLIT = fields_marked(Role.REPLICATE), fields_marked(Trait.SPLIT)
_DATA_SET, _VARIANTS = fields_marked(Trait.DATA_SET), fields_marked(Trait.VARIANT)
_OF_A_METHOD = (*fields_marked(Trait.OF_A_METHOD), "soup", CODE)
METRIC_NAMES = {"accuracy": "Accuracy", "macro_f1": "Macro-F1", "positive_f1": "Positive-class F1"}
METRIC_NAMES |= {"micro_f1": "Micro-F1"}

Runs = list[RunRecord]
BySeed = dict[tuple[int, ...], float]


def _is_of_a_method(field: str) -> bool:
    return field in _OF_A_METHOD or is_of_an_objective(field)


def _recipe_fields(run: RunRecord) -> list[str]:
    return [field for field in result_fields(run.settings) if field not in [_LEFT_OUT, *_SEEDS]]


def _recipe(run: RunRecord) -> tuple[Any, ...]:
    return tuple(run.settings[field] for field in _recipe_fields(run))


def _can_choose(runs: Runs) -> bool:
    """Whether all settings of a target leave out the same sources, and two or more."""
    for rivals in group(runs, _SPLIT):
        left_out = {
            frozenset(run.settings[_LEFT_OUT] for run in same) - {""}
            for same in group(rivals, _recipe_fields(rivals[0]))
        }
        if len(left_out) > 1 or len(left_out.pop()) < 2:
            return False
    return True


def _stand_ins(left_out: Runs) -> Runs:
    """For the runs on all sources, in a sweep that has none."""
    recipes = group(left_out, _recipe_fields(left_out[0]))
    return [RunRecord("", same[0].settings | {_LEFT_OUT: ""}) for same in recipes]


@dataclasses.dataclass(frozen=True)
class Study:
    records: Runs
    metric: str
    test_split_only: bool
    left_out: Runs = dataclasses.field(default_factory=list)  # If any, these choose the settings.
    version: int = 0  # Counts from 1, if the data changed between a folder's runs.

    @classmethod
    def each(
        cls, records: Runs, metric: str | None, test_split_only: bool, uses_left_out: bool = True
    ) -> list["Study"]:
        """By default, data that names a positive label is judged on its F1, as PHEME is."""
        studies = []
        with_targets = [record for record in records if record.settings["data.target"]]
        without = [record for record in records if not record.settings["data.target"]]
        data_sets = map(by_version, group(with_targets, _DATA_SET) + group(without, _DATA_SET))
        versions = [pair for same in data_sets for pair in enumerate(same, len(same) > 1)]
        for version, runs in versions:
            named = [name for same in group(runs, ["data.target"]) for name in same[0].domains]
            require(
                len(named) == len(set(named)),
                "Some runs hold a domain out alone and others with company, so their sources "
                "differ. Report on them from separate folders.",
            )
            usual = "micro_f1" if runs[0].settings["data.multi_label"] else "accuracy"
            usual = "positive_f1" if runs[0].settings["data.positive_label"] else usual
            whole = [run for run in runs if not run.settings[_LEFT_OUT]]
            left_out = [run for run in runs if run.settings[_LEFT_OUT]]
            if not (uses_left_out and _can_choose(runs)):
                whole, left_out = runs, []
            whole = whole or _stand_ins(left_out)
            studies.append(cls(whole, metric or usual, test_split_only, left_out, version))
        return studies

    @property
    def name(self) -> str:
        settings = self.records[0].settings
        file = settings["data.path"].rstrip("/").rpartition("/")[2]
        protocol = settings["data.protocol"] if settings["data.protocol"] != "cd" else ""
        folds = f"{settings['data.folds']} folds" if settings["data.folds"] else ""
        version = f"version {self.version} of the data" if self.version else ""
        return ", ".join(
            dict.fromkeys(filter(None, [settings["data.corpus"], file, protocol, folds, version]))
        )

    @property
    def metric_name(self) -> str:
        if self.metric != "positive_f1":
            return METRIC_NAMES[self.metric]
        named = {
            (record.results and record.results["validation"].get("positive_label"))
            or record.settings["data.positive_label"]
            for record in self.records
        }
        labels = " or ".join(sorted(named - {""})) or "the later label"
        return f"F1 of {labels}"

    @property
    def seeds(self) -> int:
        """The most that any setting has for a target. A soup has none of its own."""
        single = [record for record in self.records if not record.settings["soup"]]
        return max((len(group(runs, _SEEDS)) for runs in group(single, self.fields)), default=0)

    @functools.cached_property
    def domains(self) -> list[str]:
        return list(dict.fromkeys(name for record in self.records for name in record.domains))

    @functools.cached_property
    def fields(self) -> list[str]:
        """Those that tell one setting from another."""
        differing = varying([record.settings for record in self.records])
        return list(dict.fromkeys(["method", *(f for f in differing if f not in _SEEDS + _SPLIT)]))

    @property
    def conditions(self) -> list[str]:
        """What is compared. The other fields are hyper-parameters, which validation chooses."""
        tuned = fields_marked(Role.TUNING)
        return [f for f in self.fields if f not in tuned and not is_of_an_objective(f)]

    def settings(self) -> list[Runs]:
        return group(self.records, self.fields)

    def arms(self, across: Collection[str]) -> list[Runs]:
        """Groups of runs that differ only in the fields `across`."""
        return group(self.records, [field for field in self.fields if field not in across])

    @functools.cached_property
    def hyperparameters(self) -> list[str]:
        """Those that leave a choice, and do not just follow a condition."""
        rivals = group(self.records, self.conditions)
        tuned = {field for runs in rivals for field in varying([r.settings for r in runs])}
        return [field for field in self.fields if field in tuned]

    def label(self, runs: Runs, ignoring: Collection[str] = ()) -> str:
        """Leaves out settings of a method that it never varies, and its variants that are off."""
        settings, usual = runs[0].settings, flatten(Config().to_json())
        method = {name: settings[name] for name in ["method", "objectives"]}
        peers = [r.settings for r in self.records if method.items() <= r.settings.items()]
        named = {*self.conditions, *self.hyperparameters} - {*ignoring}
        named -= {field for field in _VARIANTS if settings[field] == usual[field]}
        varied = {"method", "objectives", "soup", "averaging.kind", *varying(peers)}
        shown = [f for f in self.fields if f in named and (f in varied or not _is_of_a_method(f))]
        return describe(settings, shown)

    def selected(self) -> list[Runs]:
        """For each condition, the runs of the setting that validation picks for each target.

        Pooling the targets would not do: one run's target is validated as a source in another.
        """

        def choose(runs: Runs) -> Runs:
            return max(group(runs, self.fields), key=lambda same: self.validation(same) or 0.0)

        return [
            [record for split in group(runs, _SPLIT) for record in choose(split)]
            for runs in group(self.records, self.conditions)
        ]

    def validation(self, runs: Runs) -> float | None:
        """With left-out runs, their mean once all have finished: some domains are easier."""
        if self.left_out:
            runs = self._left_out_for(runs)
            if not all(run.results for run in runs):
                return None
        scores = [metric_of(r.results["validation"], self.metric) for r in runs if r.results]
        return statistics.fmean(scores) if scores and None not in scores else None

    def best_first(self, settings: list[Runs]) -> list[Runs]:
        return sorted(settings, key=lambda runs: -(self.validation(runs) or 0))

    @property
    def only_chooses(self) -> bool:
        """Every run left a source out."""
        return bool(self.left_out) and not any(record.name for record in self.records)

    def by_left_out_source(self, runs: Runs) -> dict[str, Estimate | None]:
        return {
            same[0].settings[_LEFT_OUT]: Estimate.of(
                metric_of(run.results["validation"], self.metric) for run in same if run.results
            )
            for same in group(self._left_out_for(runs), [_LEFT_OUT])
        }

    @property
    def rule(self) -> str:
        return "left-out sources" if self.left_out else "source validation"

    def by_seed(self, runs: Runs, domain: str) -> BySeed:
        """A seed with several runs, one for each fold, counts only once they have all finished."""
        scores = {}
        for same in group(self._judged_on(runs, domain), _SEEDS):
            values = [self._score(record, domain) for record in same]
            if None not in values:
                seed = tuple(same[0].settings[field] for field in _SEEDS)
                scores[seed] = statistics.fmean(value for value in values if value is not None)
        return scores

    def planned_seeds(self, runs: Runs, domain: str) -> int:
        return len(group(self._judged_on(runs, domain), _SEEDS))

    def mean_by_seed(self, runs: Runs) -> BySeed:
        """The plain mean over domains, for the seeds that have them all."""
        columns = [self.by_seed(runs, domain) for domain in self.domains]
        seeds = [seed for seed in (columns or [{}])[0] if all(seed in c for c in columns)]
        return {seed: statistics.fmean(column[seed] for column in columns) for seed in seeds}

    def mean(self, runs: Runs) -> Estimate | None:
        return Estimate.of(self.mean_by_seed(runs).values())

    def mean_over_domains(self, runs: Runs) -> Estimate | None:
        """Each domain counts once, by its mean over the seeds that have them all."""
        return self._over_domains(runs, [], [*self.mean_by_seed(runs)])

    def is_plain_erm(self, runs: Runs) -> bool:
        """Averaging the weights sets a run apart, unless every run does it alike."""
        plain = {"method": "erm", "objectives": "", "soup": 0}
        if "averaging.kind" in self.fields:
            plain["averaging.kind"] = "none"
        return plain.items() <= runs[0].settings.items()

    def erm_for(self, runs: Runs, among: list[Runs], fields: list[str]) -> Runs:
        """The `erm` runs that agree with these in `fields`, and otherwise differ least."""
        free = fields_marked(Role.EXECUTION, Trait.MAY_DIFFER_IN_A_GAIN)
        shared = [field for field in fields if field not in free and not _is_of_a_method(field)]
        rivals = [
            other
            for other in among
            if self.is_plain_erm(other)
            and all(other[0].settings[field] == runs[0].settings[field] for field in shared)
        ]
        return min(rivals, key=lambda other: len(self.differences(runs, other)), default=[])

    def differences(self, runs: Runs, base: Runs) -> list[str]:
        """What else, besides the method, tells `runs` from the `base` runs of the same targets."""
        fields = [field for field in self.fields if not _is_of_a_method(field)]
        pairs = [
            (ours[0].settings, theirs[0].settings)
            for ours, theirs in itertools.product(group(runs, _SPLIT), group(base, _SPLIT))
            if all(ours[0].settings[field] == theirs[0].settings[field] for field in _SPLIT)
        ]
        found = [
            f"{describe(ours, [field])} against {theirs[field]}"
            for ours, theirs in pairs
            for field in fields
            if ours[field] != theirs[field]
        ]
        return list(dict.fromkeys(found))

    def gain_over_seeds(self, runs: Runs, base: Runs) -> Estimate | None:
        ours, theirs = self.mean_by_seed(runs), self.mean_by_seed(base)
        return Estimate.of(ours[seed] - theirs[seed] for seed in self.paired_seeds(runs, base))

    def gain_over_domains(self, runs: Runs, base: Runs) -> Estimate | None:
        """One domain's seeds are not independent draws of an unseen domain, so they count once."""
        return self._over_domains(runs, base, self.paired_seeds(runs, base))

    def gain(self, runs: Runs, base: Runs) -> Estimate | None:
        """With the wider interval: one over targets hides the luck that a seed gives them all."""
        both = filter(None, [self.gain_over_domains(runs, base), self.gain_over_seeds(runs, base)])
        return max(both, key=lambda estimate: estimate.margin or 0, default=None)

    def paired_seeds(self, runs: Runs, base: Runs) -> list[tuple[int, ...]]:
        theirs = self.mean_by_seed(base)
        return [seed for seed in self.mean_by_seed(runs) if seed in theirs]

    def _over_domains(
        self, runs: Runs, base: Runs, seeds: list[tuple[int, ...]]
    ) -> Estimate | None:
        def mean(runs: Runs, domain: str) -> float:
            return statistics.fmean(map(self.by_seed(runs, domain).__getitem__, seeds))

        if not seeds or len(self.domains) < 2:
            return None
        return Estimate.of(mean(runs, d) - (mean(base, d) if base else 0) for d in self.domains)

    def baselines(self) -> dict[str, Runs]:
        """Each as runs of its own, one for each split and sample of the data."""
        data_fields = [field for field in self.fields if field in fields_marked(Role.DATA)]
        rows: dict[str, Runs] = {}
        for same in group(self.records, [*data_fields, *_SPLIT, "data.sample_seed"]):
            record = max(same, key=lambda record: len(record.baselines))
            suffix = describe(record.settings, data_fields)
            for name, results in record.baselines.items():
                run = RunRecord(
                    name,
                    record.settings | {"seed": 0, "train.init_seed": -1},
                    cast(Results, results),
                )
                rows.setdefault(", ".join(filter(None, [name, suffix])), []).append(run)
        return rows

    def source_only_start(self, runs: Runs) -> Runs:
        """Adapting runs, with the scores that they had before they saw target text."""
        started = [
            dataclasses.replace(r, results=r.results.get("source_only") if r.results else None)
            for r in runs
        ]
        return started if any(run.results for run in started) else []

    @functools.cached_property
    def _left_out_by_recipe(self) -> dict[tuple[Any, ...], Runs]:
        recipes = group(self.left_out, _recipe_fields(self.records[0]))
        return {_recipe(same[0]): same for same in recipes}

    def _left_out_for(self, runs: Runs) -> Runs:
        recipes = dict.fromkeys(map(_recipe, runs))
        return [run for recipe in recipes for run in self._left_out_by_recipe.get(recipe, [])]

    def _judged_on(self, runs: Runs, domain: str) -> Runs:
        return [record for record in runs if domain in record.domains or not record.domains]

    def _score(self, record: RunRecord, domain: str) -> float | None:
        if not (results := record.results):
            return None
        whole = (results["targets"] or results["source_test"]).get(domain)
        is_split = self.test_split_only and results["targets"]
        scores = whole["test_split"] if whole and is_split else whole
        return metric_of(scores, self.metric) if scores else None
