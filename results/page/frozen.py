"""The tables of frozen encoders, cloze heads and their ensembles."""

import statistics
from collections.abc import Callable
from typing import Any

from mscl_jax.core.files import read_json
from mscl_jax.runs.run_folder import FORMAT_VERSION
from mscl_jax.studies.reports.cells import (
    Cell,
    Table,
    interval_cell,
    score_cell,
    share_cell,
    trimmed_table,
)
from mscl_jax.studies.reports.estimates import Estimate
from mscl_jax.studies.reports.study import Runs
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


def _means(scores: ByTarget, metric: str) -> list[float]:
    return [statistics.fmean(run[metric] for run in runs) for runs in scores.values()]


def _on_test_splits(scores: ByTarget, *targets: str) -> Cell:
    """The part that Tan et al. score, of these targets or of all."""
    parts = {name: [run["test_split"] for run in scores[name]] for name in targets or scores}
    return share_cell(statistics.fmean(_means(parts, "accuracy")))


def _table(
    systems: dict[str, ByTarget], metric: str, last_title: str, last: Callable[[ByTarget], Cell]
) -> Table:
    """The mean's interval is over the targets."""
    targets = sorted(next(iter(systems.values())))
    rows = [
        [
            Cell(system),
            *(score_cell(Estimate.of(run[metric] for run in scores[name])) for name in targets),
            interval_cell(Estimate.of(_means(scores, metric))),
            last(scores),
        ]
        for system, scores in systems.items()
    ]
    title = "Accuracy (%)" if metric == "accuracy" else "Rumour F1 (%)"
    return trimmed_table("", "", [title, *targets, "Mean", last_title], rows)


def _compared(sweep: str, ensemble_title: str, fine_tuned_sweep: str) -> dict[str, ByTarget]:
    """Each encoder has the settings that each target's left-out sources picked."""
    frozen = {
        f"Frozen {runs[0].settings['encoder.name'].rpartition('/')[2]}": _by_target(runs)
        for runs in only_study(sweep).selected()
    }
    fine_tuned = Arm.of(fine_tuned_sweep, "erm")
    return dict(sorted(frozen.items())) | {
        ensemble_title: _ensemble(sweep, "targets"),
        "The same with --adapt (saw target text)": _ensemble(sweep, "adapted"),
        "Fine-tuned MiniLM": _by_target(fine_tuned.runs),
        "scikit-learn SVM": _by_target(fine_tuned.study.baselines()["scikit-learn SVM"]),
    }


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
    linear = study.baselines()["scikit-learn SVM, test_split_only=False"]
    systems["scikit-learn SVM, 60 labels"] = _by_target(linear)
    title = "Test split of electronics"
    return _table(systems, "accuracy", title, lambda system: _on_test_splits(system, "electronics"))


def amazon() -> Table:
    systems = _compared("frozen_amazon", "With n-grams, as an ensemble", "small_amazon")
    return _table(systems, "accuracy", "Test splits", _on_test_splits)


def pheme() -> Table:
    systems = {
        "Entailment head": _by_target(only_study("entailment_pheme").records),
        "With RoBERTa and n-grams": _ensemble("entailment_pheme", "targets"),
    }
    systems |= _compared("frozen_pheme", "Both, as an ensemble", "small_pheme")

    def macro_f1(scores: ByTarget) -> Cell:
        return interval_cell(Estimate.of(_means(scores, "macro_f1")))

    return _table(systems, "positive_f1", "Macro-F1", macro_f1)
