"""The tables of frozen encoders, cloze heads and their ensembles."""

import statistics
from collections.abc import Sequence
from typing import Any

from mscl_jax.reports.cells import Cell, Table, interval_cell, score_cell, trimmed_table
from mscl_jax.reports.estimates import Estimate
from mscl_jax.reports.study import Runs, Study
from mscl_jax.runs.run_folder import FORMAT_VERSION
from mscl_jax.runtime.files import read_json
from results.page.studies import RECORDS, Arm, matching, only_study

_STARTS = {"raw": "no labels", "centred": "no labels, centred", "fitted": "60 labels"}
ByTarget = dict[str, list[Any]]  # Each target's scores, from each of its runs.


def _by_target(runs: Runs) -> ByTarget:
    found: ByTarget = {}
    for run in runs:
        for name, scores in run.finished["targets"].items():
            found.setdefault(name, []).append(scores)
    return found


def _ensemble(sweep: str, part: str) -> ByTarget:
    records = [read_json(p, FORMAT_VERSION) for p in RECORDS.glob(f"ensembles/{sweep}/*.json")]
    return {name: [scores] for record in records for name, scores in record[part].items()}


def _table(systems: dict[str, ByTarget], metric: str, more: Sequence[str] = ()) -> Table:
    """The mean's interval is over the targets."""
    targets = sorted(next(iter(systems.values())))

    def means(scores: ByTarget, name: str) -> list[float]:
        return [statistics.fmean(run[name] for run in scores[target]) for target in targets]

    rows = [
        [
            Cell(system),
            *(score_cell(Estimate.of(run[metric] for run in scores[name])) for name in targets),
            *(interval_cell(Estimate.of(means(scores, name))) for name in [metric, *more]),
        ]
        for system, scores in systems.items()
    ]
    title = "Accuracy (%)" if metric == "accuracy" else "Rumour F1 (%)"
    return trimmed_table("", "", [title, *targets, "Mean", *["Macro-F1"] * len(more)], rows)


def _chosen(study: Study) -> dict[str, ByTarget]:
    """Each encoder, with the settings that each target's left-out sources picked."""
    names = [runs[0].settings["encoder.name"].rpartition("/")[2] for runs in study.selected()]
    picked = zip(names, study.selected(), strict=True)
    return dict(sorted((f"Frozen {name}", _by_target(runs)) for name, runs in picked))


def _fine_tuned_and_tf_idf(folder: str) -> dict[str, ByTarget]:
    arm = Arm.of(folder, "erm")
    linear = arm.study.baselines()["TF-IDF"]
    return {"Fine-tuned MiniLM": _by_target(arm.runs), "TF-IDF": _by_target(linear)}


def cloze() -> Table:
    study = only_study("cloze_fewshot")
    systems = {
        f"RoBERTa-{size}, {words}": _by_target(
            matching(
                study.records, {"encoder.name": f"FacebookAI/roberta-{size}", "cloze.start": start}
            )
        )
        for size in ["base", "large"]
        for start, words in _STARTS.items()
    }
    linear = study.baselines()["TF-IDF, test_split_only=False"]
    return _table(systems | {"TF-IDF, 60 labels": _by_target(linear)}, "accuracy")


def amazon() -> Table:
    joined = {"With n-grams, as an ensemble": _ensemble("frozen_amazon", "targets")}
    joined["The same with --adapt (saw target text)"] = _ensemble("frozen_amazon", "adapted")
    systems = _chosen(only_study("frozen_amazon")) | joined | _fine_tuned_and_tf_idf("small_amazon")
    return _table(systems, "accuracy")


def pheme() -> Table:
    joined = {"Both, as an ensemble": _ensemble("frozen_pheme", "targets")}
    joined["The same with --adapt (saw target text)"] = _ensemble("frozen_pheme", "adapted")
    systems = _chosen(only_study("frozen_pheme")) | joined | _fine_tuned_and_tf_idf("small_pheme")
    return _table(systems, "positive_f1", ["macro_f1"])
