"""The page's tables."""

import json
import statistics
from collections.abc import Callable
from typing import Any

from scipy import stats

from mscl_jax.studies.reports import costs
from mscl_jax.studies.reports.cells import (
    Cell,
    Table,
    gain_cell,
    number_cell,
    score_cell,
    share_cell,
    trimmed_table,
)
from mscl_jax.studies.reports.diagnostics import ratio_cell
from mscl_jax.studies.reports.estimates import Estimate
from mscl_jax.studies.reports.overview import overview_tables
from mscl_jax.studies.reports.study import Runs, Study
from mscl_jax.studies.sweeps.records import read_records
from results.page import descriptions, field, first_day, frozen, racing
from results.page.claims import claims
from results.page.studies import (
    BEST,
    RATE_TRIALS,
    RECORDS,
    Arm,
    gain,
    matching,
    only_study,
    published_gain,
    schedules,
    studies,
)

_METHODS = ["erm", "scl", "scl_memory", "intra", "mmd", "adv", "cond_d", "gen_dg", BEST]
_GAINS = ["Gain over erm", "Paper's gain"]
_BATCHES = [4, 16, 64]
_QUEUES: dict[str, dict[str, Any]] = {
    "erm": {"method": "erm"},
    **{
        name: {"method": "scl_memory", "scl.memory_size": size, "scl.detach_batch": detach}
        for name, size, detach in [
            ("M = 0", 0, "with_memory"),
            ("M = 0, detached", 0, "always"),
            *((f"M = {size}", size, "with_memory") for size in [64, 128, 512]),
        ]
    },
}
_MEAN_POOLING = {"encoder.pooling": "mean"}
_RECIPES: dict[str, dict[str, Any]] = {
    "erm, first token": {"encoder.pooling": "first"},
    "erm, mean pooling": _MEAN_POOLING,
    "with scl_memory": _MEAN_POOLING | {"method": "scl_memory"},
    "with probing for a fifth of the run": {**_MEAN_POOLING, "train.probe_fraction": 0.2},
    "with layer decay 0.8": {**_MEAN_POOLING, "train.layer_decay": 0.8},
    "with an exponential average, decay 0.97": _MEAN_POOLING | {"averaging.kind": "ema"},
}


def _table(header: list[str], rows: list[list[Cell]]) -> Table:
    return trimmed_table("", "", header, rows)  # The page has its own words.


def _signed(value: float | None) -> Cell:
    return gain_cell(None if value is None else Estimate(value, None, 1))


def _gains(arm: Arm, base: Arm) -> list[Cell]:
    return [] if arm == base else [gain_cell(gain(arm, base)), _signed(published_gain(arm, base))]


def _scores(study: Study, runs: Runs) -> list[Cell]:
    """On source validation, on each target, and their mean."""
    targets = [Estimate.of(study.by_seed(runs, name).values()) for name in sorted(study.domains)]
    mean = [study.mean(runs)] * (len(targets) > 1)
    return [share_cell(study.validation(runs)), *map(score_cell, [*targets, *mean])]


def _claims() -> Table:
    rows = [
        [
            Cell(c.title),
            _signed(c.published),
            gain_cell(c.measured),
            Cell(str(c.seeds)),
            Cell(c.verdict),
        ]
        for c in claims()
    ]
    return _table(["Claim", "Paper's gain", "Measured", "Seeds", "Verdict"], rows)


def _benchmark() -> Table:
    """The report's own first table, without its column for each corpus."""
    (table,) = overview_tables([*studies("benchmark").values()], None)
    shown = [table.header.index(name) for name in ["entrant", "mean", "rank", "gain over erm"]]
    rows = [[row[at] for at in shown] for row in table.rows if row[0].text != "majority"]
    return _table(["Macro-F1 (%)", "Mean", "Rank", _GAINS[0]], rows)


def _methods(folder: str) -> Table:
    base, rows = Arm.of(folder, "erm"), []
    study = base.study
    for method in _METHODS:
        if (arm := Arm.of(folder, method)).runs:
            seeds = Cell(str(len(study.mean_by_seed(arm.runs))))
            rows.append([Cell(method), seeds, *_scores(study, arm.runs), *_gains(arm, base)])
    rows.append(
        [Cell("scikit-learn SVM"), Cell(), *_scores(study, study.baselines()["scikit-learn SVM"])]
    )
    mean = ["Mean"] * (len(study.domains) > 1)
    return _table(["Method", "Seeds", "Sources", *sorted(study.domains), *mean, *_GAINS], rows)


def _few_shot() -> Table:
    study, rows = only_study("small_fewshot"), []
    for size in [60, 300]:
        condition = {"data.train_size": size}
        base = Arm.of("small_fewshot", "erm", condition)
        for method in ["erm", "scl_memory"]:
            arm = Arm.of("small_fewshot", method, condition)
            scores = [*_scores(study, arm.runs), share_cell(arm.published)]
            rows.append([Cell(method), Cell(str(size)), *scores, *_gains(arm, base)])
        linear = study.baselines()[f"scikit-learn SVM, train_size={size}"]
        rows.append([Cell("scikit-learn SVM"), Cell(str(size)), *_scores(study, linear)])
    return _table(["Method", "Reviews", "Sources", "electronics", "Paper", *_GAINS], rows)


def _schedules() -> Table:
    study, rows = only_study("released_fewshot"), []
    arms = {
        name: {m: Arm.of("released_fewshot", m, condition) for m in ["erm", "scl_memory"]}
        for name, condition in schedules().items()
    }
    for name, arm_runs in arms.items():
        for method, arm in arm_runs.items():
            over_erm = None if method == "erm" else gain(arm, arm_runs["erm"])
            from_tuning = gain(arm, arms["authors'"][method]) if name == "tuned" else None
            by_seed = sorted(study.mean_by_seed(arm.runs).items())
            each = Cell(", ".join(share_cell(score).text for _, score in by_seed))
            scores = [*_scores(study, arm.runs), each, gain_cell(over_erm), gain_cell(from_tuning)]
            rows.append([Cell(method), Cell(name), *scores])
    rows.append(
        [Cell("scikit-learn SVM"), Cell(), *_scores(study, study.baselines()["scikit-learn SVM"])]
    )
    scored = ["Sources", "electronics", "Each seed", _GAINS[0], "Gain from tuning"]
    return _table(["Method", "Schedule", *scored], rows)


def _queues(study: Study) -> dict[str, Runs]:
    """Those that the study ran."""
    return {
        name: runs for name, queue in _QUEUES.items() if (runs := matching(study.records, queue))
    }


def _by_batch(runs: Runs) -> list[Runs]:
    return [matching(runs, {"train.batch_size": size}) for size in _BATCHES]


def _memory_scores(folder: str) -> Table:
    study, rows = only_study(folder), []
    queues = _queues(study)
    scores = {
        name: [mean.mean for runs in _by_batch(queue) if (mean := study.mean(runs))]
        for name, queue in queues.items()
    }
    for name, queue in queues.items():
        gains = [ours - base for ours, base in zip(scores[name], scores["erm"], strict=True)]
        sources = share_cell(study.validation(queue))
        paired = _signed(None if name == "erm" else statistics.fmean(gains))
        rows.append([Cell(name), sources, *map(share_cell, scores[name]), paired])
    return _table(
        ["Rumour F1", "Sources", *(f"Batch {size}" for size in _BATCHES), _GAINS[0]], rows
    )


def _queue_or_batch() -> Table:
    study, rows = only_study("queue_or_batch"), []
    arms = {
        (size, name): matching(runs, {"train.batch_size": size})
        for size in [16, 128]
        for name, runs in _queues(study).items()
    }
    queued = arms[16, "M = 128"]
    for (size, name), runs in arms.items():
        rows.append([
            Cell(f"Batch {size}, {name}"),
            *_scores(study, runs),
            gain_cell(None if runs is queued else study.gain(queued, runs)),
            number_cell(costs.peak_mebibytes(runs), ",.0f"),
            number_cell(costs.mean_seconds(runs, "training"), ".0f"),
        ])  # fmt: skip
    scored = ["Sources", *sorted(study.domains), "Mean", "Lead of batch 16, M = 128"]
    return _table(["Rumour F1", *scored, "MiB", "Training, s"], rows)


def _memory_costs() -> Table:
    rows = [
        [Cell(name), *(number_cell(costs.peak_mebibytes(runs), ",.0f") for runs in _by_batch(own))]
        for name, own in _queues(only_study("small_memory")).items()
    ]
    return _table(["Memory (MiB)", *(f"Batch {size}" for size in _BATCHES)], rows)


def _rates() -> Table:
    few: dict[str, Any] = {"data.train_size": 60}
    tasks: dict[str, dict[str, Any]] = {
        "PHEME, 1 epoch": {"data.corpus": "pheme", "model.head": "paper"},
        "PHEME, 1 epoch, released head": {"data.corpus": "pheme", "model.head": "released"},
        "Amazon, 100 steps": {"train.max_steps": 100},
        "60 reviews, 10 epochs": few | {"model.head": "paper"},
        "60 reviews, 10 epochs, RoBERTa-base, released head": few | {"model.head": "released"},
    }
    runs = read_records(RECORDS / "small_rates") + read_records(RECORDS / "released_rates")
    runs += matching(only_study("released_fewshot").records, RATE_TRIALS)
    rates = ["1e-5", "3e-5", "1e-4", "3e-4"]

    def accuracy(task: dict[str, Any], rate: str) -> Cell:
        if not (tried := matching(runs, task | {"train.learning_rate": float(rate)})):
            return Cell()
        (run,) = tried
        return share_cell(run.finished["validation"]["accuracy"])

    rows = [[Cell(name), *(accuracy(task, r) for r in rates)] for name, task in tasks.items()]
    return _table(["Source validation accuracy (%)", *rates], rows)


def _gradients() -> Table:
    objectives = ["contrastive", "centre", "mmd", "adversary", "domain_head"]
    early = only_study("released_gradients").records
    queues = _queues(only_study("released_memory"))

    def few_shot(schedule: str) -> Runs:
        return Arm.of("released_fewshot", "scl_memory", schedules()[schedule]).runs

    studied = {
        "PHEME, first 36 steps, paper's head": matching(early, {"model.head": "paper"}),
        "PHEME, first 36 steps, released head": matching(early, {"model.head": "released"}),
        "PHEME, each epoch's end, released head": Arm.of("released_pheme", "scl_memory").runs,
        **{
            f"PHEME, three batch sizes, released head, {name}": queues[name]
            for name in ["M = 0", "M = 0, detached"]
        },
        "60 reviews, last step, authors' schedule": few_shot("authors'"),
        "60 reviews, last step, tuned schedule": few_shot("tuned"),
        "Webis, last step, released head": Arm.of("small_webis/webis, cl", "scl_memory").runs,
        **{f"FDU-MTL, {m}": Arm.of("small_fdu_mtl", m).runs for m in ["adv", "cond_d", "gen_dg"]},
    }
    rows = [
        [Cell(name), *(ratio_cell(runs, o) for o in objectives)] for name, runs in studied.items()
    ]
    return _table(
        ["Gradient, over cross-entropy's", "scl_memory", "intra", "mmd", "adv, _d", "erm_g, _g"],
        rows,
    )


def _with_interval(scores: Any) -> Cell:
    """Accuracy with Wilson's 95% interval, for the luck of the test rows."""
    accuracy, count = scores["accuracy"], scores["n"]
    low, high = stats.binomtest(round(accuracy * count), count).proportion_ci(method="wilson")
    return Cell(f"{100 * accuracy:.1f} [{100 * low:.1f}, {100 * high:.1f}]")


def _full_size() -> Table:
    arm = Arm.of("cd", "scl_memory")
    (run,) = arm.runs
    target = run.finished["targets"]["electronics"]
    seconds = json.loads((RECORDS / "cd" / "time.json").read_text())["seconds"]
    ours = [*map(_with_interval, [target["test_split"], target]), number_cell(seconds / 60, ".0f")]
    rows = [[Cell("Ours"), *ours], [Cell("Tan et al."), share_cell(arm.published)]]
    return _table(["Accuracy (%)", "Test split", "All reviews", "Minutes"], rows)


def _recipes() -> Table:
    plain = {"method": "erm", "train.probe_fraction": 0, "train.layer_decay": 1}
    plain |= {"averaging.kind": "none"}
    columns = [studies("recipes")[name] for name in ["pheme", "amazon"]]
    rows = [
        [
            Cell(name),
            *(share_cell(s.validation(matching(s.records, plain | recipe))) for s in columns),
        ]
        for name, recipe in _RECIPES.items()
    ]
    return _table(["Mean over left-out sources (%)", "PHEME rumour F1", "Amazon accuracy"], rows)


def _adaptation() -> Table:
    study = only_study("adaptation", test_split_only=True)

    def score(runs: Runs) -> Cell:
        return _with_interval(runs[0].finished["targets"]["electronics"]["test_split"])

    rows = [
        [Cell(run.settings["method"]), score(study.source_only_start([run])), score([run])]
        for run in sorted(study.records, key=lambda run: run.settings["method"])
    ]
    rows.append([Cell("scikit-learn SVM"), score(study.baselines()["scikit-learn SVM"])])
    return _table(["Accuracy (%)", "Source-only", "Adapted"], rows)


def _languages() -> Table:
    study, base = only_study("small_langid"), Arm.of("small_langid", "erm")
    domains = sorted(study.domains)
    peers = json.loads((RECORDS / "langid" / "peers.json").read_text())

    def row(system: str, runs: Runs) -> list[Cell]:
        (run,) = runs
        targets = run.finished["targets"]
        return [Cell(system), *(_with_interval(targets[domain]) for domain in domains)]

    def peer_row(system: str, package: str) -> list[Cell]:
        title = f"{system} ({package} {peers[package]['version']})"
        return [Cell(title), *(_with_interval(peers[package][domain]) for domain in domains)]

    arms = {method: Arm.of("small_langid", method) for method in ["erm", "cond_d", "gen_dg"]}
    rows = [
        *(row(method, arm.runs) + _gains(arm, base) for method, arm in arms.items()),
        row("gen_dg, 15 epochs", read_records(RECORDS / "langid")),
        row("N-grams (langid_ngrams)", read_records(RECORDS / "langid_ngrams")),
        row("scikit-learn SVM", study.baselines()["scikit-learn SVM"]),
        peer_row("langid.py", "py3langid"),
        peer_row("CLD2", "pycld2"),
    ]
    return _table(["Accuracy (%)", *domains, *_GAINS], rows)


def _beside_tf_idf(folder: str, columns: dict[str, Callable[[Any], Cell]]) -> Table:
    """For a study with one target, and one run of each method."""
    study = only_study(folder)
    (target,) = study.domains
    runs = {run.settings["method"]: run for run in study.records}
    systems = dict(sorted(runs.items())) | {
        "scikit-learn SVM": study.baselines()["scikit-learn SVM"][0]
    }
    rows = [
        [Cell(name), *(cell(run.finished["targets"][target]) for cell in columns.values())]
        for name, run in systems.items()
    ]
    return _table([f"On {target} (%)", *columns], rows)


def make_tables() -> dict[str, Table]:
    """By the names that mark their places in the pages."""
    return {
        "auto": racing.scores(),
        "auto_trust": racing.trust(),
        "field": field.table(),
        "descriptions": descriptions.alone(),
        "first_day": first_day.by_corpus(),
        "first_day_ranges": first_day.ranges(),
        "full_size": _full_size(),
        "cloze": frozen.cloze(),
        "frozen_amazon": frozen.amazon(),
        "frozen_pheme": frozen.pheme(),
        "claims": _claims(),
        "benchmark": _benchmark(),
        "rates": _rates(),
        "pheme": _methods("small_pheme"),
        "gradients": _gradients(),
        "released_pheme": _methods("released_pheme"),
        "webis_cl": _methods("small_webis/webis, cl"),
        "fdu_mtl": _methods("small_fdu_mtl"),
        "fewshot": _few_shot(),
        "schedules": _schedules(),
        "queue_or_batch": _queue_or_batch(),
        "memory_scores": _memory_scores("small_memory"),
        "memory_costs": _memory_costs(),
        "released_memory": _memory_scores("released_memory"),
        "amazon": _methods("small_amazon"),
        "languages": _languages(),
        "recipes": _recipes(),
        "adaptation": _adaptation(),
        "mnli": _beside_tf_idf("small_mnli", {"Accuracy": _with_interval}),
        "nlupp": _beside_tf_idf(
            "small_nlupp",
            {
                "Micro-F1": lambda scores: share_cell(scores["micro_f1"]),
                "Macro-F1": lambda scores: share_cell(scores["macro_f1"]),
                "Whole set right": _with_interval,
            },
        ),
    }
