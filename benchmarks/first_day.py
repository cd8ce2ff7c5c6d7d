"""Estimates, picked labels, updates, novelty and operating points, on the twelve corpora's targets.

`race` gives each corpus's sources to `auto` for a minute. `measure` then tries those models.
Each keeps what it has finished, and skips that on the next run.
"""

import argparse
import dataclasses
import functools
import json
import logging
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.metrics import roc_auc_score

import mscl_jax
from benchmarks.harness import publish
from benchmarks.twelve_corpora import CORPORA, columns_of, sample, sources_and_targets
from mscl_jax.core.errors import UserError
from mscl_jax.data.examples import Examples
from mscl_jax.models.estimating.estimates import estimate
from mscl_jax.models.estimating.picking import pick
from mscl_jax.models.input_tables import InputRows
from mscl_jax.models.intervals import share_interval
from mscl_jax.models.operating_point import with_min_precision
from mscl_jax.models.predictor import Predicted
from mscl_jax.models.stored import StoredModel
from mscl_jax.racing.forecast import forecast
from mscl_jax.updating.updates import update

_MOST_ROWS, _MOST_DOMAIN_ROWS, _LEAST_DOMAIN_ROWS, _FOREIGN_ROWS = 3000, 600, 100, 100
_LABELS, _DRAWS, _ESTIMATE_DRAWS = 50, 5, 20
_RARE_LABEL_CORPORA, _PRECISION, _NOVEL = ["technical_debt", "unfair_clauses"], 0.9, 0.95
_rows_of = functools.cache(sources_and_targets)


@dataclasses.dataclass(frozen=True)
class _Remembering:
    """In place of a model's `predict`, so that every draw does not read the same texts again."""

    texts: dict[Any, int]
    predicted: Predicted

    def __call__(self, texts: Iterable[Any], sets: Any = ()) -> Predicted:
        rows = [self.texts[text] for text in texts]
        return Predicted(self.predicted.log_probabilities[rows], self.predicted.features[rows])


def _holds(found: Any, truth: float) -> bool:
    return bool(found["low"] <= truth <= found["high"])


def _shares_hold(shares: dict[str, Any], labels: np.ndarray) -> float:
    present = [name for name in shares if name in labels]
    return float(np.mean([_holds(shares[name], np.mean(labels == name)) for name in present]))


def without_labels(model: Any, labels: np.ndarray, answers: np.ndarray) -> dict[str, float]:
    task, found = model.task, estimate(model.task, model.held_out, answers)
    truth = task.score(labels, answers)["accuracy"]
    return {
        "error": abs(found["accuracy"]["mean"] - truth),
        "forecast_error": abs(_forecast(model) - truth),
        "holds": _holds(found["accuracy"], truth),
        "width": found["accuracy"]["high"] - found["accuracy"]["low"],
        "shares_hold": _shares_hold(found["shares"], labels),
    }


def _forecast(model: Any) -> float:
    """The race's forecast, made for the accuracy."""
    held_out = model.held_out
    is_right = held_out.log_probabilities.argmax(axis=1) == held_out.targets
    parts = list(held_out.large_domains().values()) or [np.arange(len(is_right))]
    sizes = list(map(len, parts))
    return forecast("accuracy", [is_right[rows].mean() for rows in parts], sizes, sizes)["mean"]


def skewed(labels: np.ndarray, seed: int) -> np.ndarray:
    """Rows of each label, of which a random one keeps all, and the others from 5% up."""
    rng, (names, ids) = np.random.default_rng(seed), np.unique(labels, return_inverse=True)
    kept = np.exp(rng.uniform(np.log(0.05), 0, len(names)))
    kept[ids[rng.integers(len(ids))]] = 1
    return np.flatnonzero(rng.random(len(ids)) < kept[ids])


def with_labels(model: Any, labels: np.ndarray, answers: np.ndarray, seed: int) -> dict[str, float]:
    rows, _ = pick(model.task, answers, np.ones(len(labels), bool), _LABELS, seed)
    given = dict(zip(rows.tolist(), labels[rows], strict=True))
    whole = estimate(model.task, model.held_out, answers, labels=given)
    found, truth = whole["accuracy"], model.task.score(labels, answers)["accuracy"]
    return {
        "shares_hold": _shares_hold(whole["shares"], labels),
        "holds": _holds(found, truth),
        "error": abs(found["mean"] - truth),
        "width": found["high"] - found["low"],
        "binomial_width": float(np.ptp(share_interval(truth, _LABELS))),
    }


def updated(model: Any, rows: Examples, seed: int, old: Examples) -> dict[str, float]:
    """Scored on the rows that were not picked."""
    answers = model.predict(rows.texts).log_probabilities
    at, chances = pick(model.task, answers, np.ones(len(rows), bool), _LABELS, seed)
    at, chances = (part[np.isin(rows.labels[at], model.task.labels)] for part in [at, chances])
    start = time.monotonic()
    new, results = update(model, InputRows(rows[at], chances), old, [])
    seconds, is_rest = time.monotonic() - start, ~new.trained_on.holds(rows.texts)
    is_rest[at] = False
    if hasattr(new, "base") or results["outcome"] == "kept":
        _remember(getattr(new, "base", new), model.predict)
    rest, task = rows[is_rest], model.task
    before = task.score(rest.labels, answers[is_rest])
    # A kept model differs only in its temperature, which the remembered answers lack.
    ours = new.predict(rest.texts).log_probabilities
    if results["outcome"] == "kept":
        ours = task.tempered(ours, new.temperature / model.temperature)
    after = task.score(rest.labels, ours)
    changes = {name: after[name] - before[name] for name in ["macro_f1", "accuracy", "loss"]}
    return changes | {"changed": results["outcome"] != "kept", "seconds": seconds}


def _remember(model: StoredModel, predict: Any) -> None:
    object.__setattr__(model, "predict", predict)


def mean_of(records: Iterable[dict[str, Any]]) -> dict[str, float]:
    records = list(records)
    return {name: round(float(np.mean([r[name] for r in records])), 4) for name in records[0]}


def _novelty(model: StoredModel, corpus: str, own: Examples) -> dict[str, float]:
    gauge = model.novelty_gauge()
    familiar = gauge.scores(own.texts.tolist())
    others = (sample(_rows_of(name)[1], _FOREIGN_ROWS) for name in CORPORA if name != corpus)
    foreign = gauge.scores([text for rows in others for text in rows.texts])
    is_foreign = np.arange(len(familiar) + len(foreign)) >= len(familiar)
    return {
        "auroc": roc_auc_score(is_foreign, np.append(familiar, foreign)),
        "own_flagged": np.mean(familiar > _NOVEL),
        "foreign_flagged": np.mean(foreign > _NOVEL),
    }


def _operating_point(model: StoredModel, sources: Examples, rows: Examples) -> dict[str, Any]:
    names, counts = np.unique(sources.labels, return_counts=True)
    try:
        model = with_min_precision(model, _PRECISION, label := names[counts.argmin()])
    except UserError as error:
        return {"refused": str(error)}
    is_given = np.array(model.task.decide(model.predict(rows.texts).log_probabilities)[0]) == label
    hits = (is_given & (rows.labels == label)).sum()
    found = {"precision": hits / is_given.sum(), "recall": hits / (rows.labels == label).sum()}
    return found | {"rows": len(rows), "fitted": model.evidence.operating_point}


def _measure(corpus: str, folder: Path) -> dict[str, Any]:
    (sources, targets), model = _rows_of(corpus), mscl_jax.load(folder)._bundle
    targets = targets[~model.trained_on.holds(targets.texts)]
    chosen = json.loads((folder / "results.json").read_text())["chosen"]["name"]
    record: dict[str, Any] = {"model": chosen, "targets": {}}
    if corpus in _RARE_LABEL_CORPORA:
        record["operating_point"] = _operating_point(model, sources, targets)
    parts = {n: rows for n, rows in targets.by_domain().items() if len(rows) >= _LEAST_DOMAIN_ROWS}
    for name, rows in parts.items():
        rows = sample(rows, min(_MOST_DOMAIN_ROWS, _MOST_ROWS // len(parts)))
        ours, predicted = dataclasses.replace(model), model.predict(rows.texts)
        _remember(ours, _Remembering({t: at for at, t in enumerate(rows.texts)}, predicted))
        labels, answers, none = rows.labels, predicted.log_probabilities, Examples.of([])
        skews = [skewed(labels, seed) for seed in range(_DRAWS)]
        draws = range(_ESTIMATE_DRAWS)
        record["targets"][name] = {
            "no_labels": mean_of([without_labels(model, labels, answers)]),
            "skewed": mean_of(without_labels(model, labels[at], answers[at]) for at in skews),
            "picked": mean_of(with_labels(model, labels, answers, seed) for seed in draws),
            "update": mean_of(updated(ours, rows, seed, none) for seed in range(_DRAWS)),
            "novelty": mean_of([_novelty(model, corpus, rows)]),
        }
        if "refit" not in record:
            record["refit"] = mean_of([updated(ours, rows, 0, sources)])
            record["same_draw_without_refit"] = mean_of([updated(ours, rows, 0, none)])
    parts_by_kind = {
        kind: mean_of(found[kind] for found in record["targets"].values())
        for kind in record["targets"][name]
    }
    return record | parts_by_kind | {"targets": len(parts)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stage", choices=["race", "measure"])
    parser.add_argument("--scratch", type=Path, default=Path("runs/first_day"))
    parser.add_argument("--output", type=Path, default=Path("results/benchmarks/first_day.json"))
    options, found = parser.parse_args(), {}
    logging.getLogger("mscl_jax").setLevel(logging.ERROR)
    for corpus in CORPORA:
        folder = options.scratch / corpus
        if not (folder / "results.json").exists():
            columns = columns_of(_rows_of(corpus)[0])
            settings = {"data.pair_column": "pair" * ("pair" in columns)}
            mscl_jax.auto(columns, "1m", settings=settings, workdir=folder)
        if options.stage == "measure":
            if not (path := folder / "first_day.json").exists():
                path.write_text(json.dumps(_measure(corpus, folder)))
            found[corpus] = json.loads(path.read_text())
    if found:
        kinds = ["no_labels", "skewed", "picked", "update", "novelty", "refit"]
        means = {kind: mean_of(record[kind] for record in found.values()) for kind in kinds}
        publish({"mean_over_corpora": means, "corpora": found}, options.output)


if __name__ == "__main__":
    main()
