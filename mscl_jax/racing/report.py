"""A race's `report.html`, which has no script and quotes no row, and the table that does."""

import collections
import itertools
from pathlib import Path
from typing import Any

import numpy as np

from mscl_jax.core.files import checksum, write_bytes
from mscl_jax.data.examples import Examples
from mscl_jax.data.labels import count_names, names_in, unknown_in
from mscl_jax.data.texts import sides
from mscl_jax.models.cards import METRIC_WORDS, Grouping
from mscl_jax.networks.tasks.base import Task, metric_of
from mscl_jax.racing.folder import REPORT, SUSPECTS, TRIALS
from mscl_jax.racing.folds import Sources
from mscl_jax.racing.verdict import RaceResults, Winner
from mscl_jax.reading.tables.writing import write_table
from mscl_jax.studies.sweeps.baselines import BASELINE

_ANSWERED_SHARES = np.arange(10, 101, 5)
_MOST_IN_MATRIX, _MOST_CONFUSIONS, _QUOTED_CHARACTERS = 6, 12, 2000
_SUSPECT_COLUMNS = ["file", "row", "domain", "text", "label", "answer", "confidence"]
_SUSPECT_CONFIDENCE, _MOST_RARE = 0.8, 2


def write_report(folder: Path, results: RaceResults, winner: Winner, sources: Sources) -> None:
    import jinja2

    task, rows, answers = winner.model.task, sources.judged[winner.rows], winner.left_out_answers()
    decided, confidence = task.decide(answers)
    given = [
        sorted(set(answer) - set(unknown_in(label))) if task.is_multi_label else [answer]
        for answer, label in zip(decided, rows.labels, strict=True)
    ]
    truth = [names_in(label) for label in rows.labels]
    is_right = np.array([a == b for a, b in zip(given, truth, strict=True)])
    suspects = _suspects(sources.rows[sources.judged_at[winner.rows]], given, confidence, is_right)

    fair = np.flatnonzero(np.isin(winner.rows, sources.fair(winner.rows)))
    rows, confidence, is_right = rows[fair], confidence[fair], is_right[fair]
    given, truth = ([side[row] for row in fair] for side in [given, truth])
    metric, counts = results["estimate"]["metric"], count_names(rows.labels)
    rare = sorted(counts, key=lambda name: (counts[name], name))[: min(_MOST_RARE, len(counts) - 1)]

    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True
    )
    environment.filters["percent"] = lambda share: f"{share:.1%}"
    template = environment.from_string(Path(__file__).with_suffix(".html").read_text("utf-8"))
    page = template.render(
        results=results,
        metric=metric,
        metric_words=METRIC_WORDS[metric],
        task=task,
        sources=sources,
        judged=len(rows),
        means={
            name: np.mean(list(by_domain.values()))
            for name, by_domain in results["left_out"].items()
        },
        baseline=BASELINE,
        targets={
            name: (scores["n"], metric_of(scores, metric))
            for name, scores in results["targets"].items()
        },
        curve=_answering_curve(confidence, is_right, rare, truth, given),
        rare=rare,
        matrix=_matrix(task, truth, given),
        confusions=_confusions(truth, given),
        suspects=len(suspects),
        suspects_file=_write_suspects(folder, suspects).name,
        subject=Grouping(results["grouping"]).subject,
    )
    write_bytes(folder / REPORT, page.encode(errors="replace"))


def _write_suspects(folder: Path, suspects: list[list[Any]]) -> Path:
    """Never over a table that someone has edited since it was written."""
    record, path, numbers = (
        folder / TRIALS / "suspects.sha256",
        folder / SUSPECTS,
        itertools.count(2),
    )
    written = record.read_bytes() if record.exists() else b""
    while path.exists() and checksum(path).encode() != written:
        path = path.with_stem(f"{Path(SUSPECTS).stem}_{next(numbers)}")
    write_table(str(path), _SUSPECT_COLUMNS, suspects, raw=False)
    write_bytes(record, checksum(path).encode())
    return path


def _answering_curve(
    confidence: np.ndarray,
    is_right: np.ndarray,
    rare: list[str],
    truth: list[list[str]],
    given: list[list[str]],
) -> list[dict[str, Any]]:
    """With the precision and the recall of each rare label, which the accuracy hides."""
    has, gets = (
        np.array([[name in labels for name in rare] for labels in side]) for side in [truth, given]
    )
    points = []
    for percent in _ANSWERED_SHARES:
        threshold = np.floor(np.quantile(confidence, 1 - percent / 100) * 1000) / 1000
        is_answered = confidence >= threshold
        accuracy, share = is_right[is_answered].mean(), is_answered.mean()
        hits, claims = (has & gets)[is_answered].sum(axis=0), gets[is_answered].sum(axis=0)
        each = zip(hits, claims, has.sum(axis=0), strict=True)
        points.append({
            "aim": percent, "share": share, "threshold": threshold, "accuracy": accuracy,
            "rare": [(hit / claim if claim else None, hit / count) for hit, claim, count in each],
        })  # fmt: skip
    return points


def _matrix(task: Task, truth: list[list[str]], given: list[list[str]]) -> list[list[int]]:
    if task.is_multi_label or len(task.labels) > _MOST_IN_MATRIX:
        return []
    counts = collections.Counter((a, b) for (a,), (b,) in zip(truth, given, strict=True))
    return [[counts[a, b] for b in task.labels] for a in task.labels]


def _confusions(truth: list[list[str]], given: list[list[str]]) -> list[Any]:
    """Pairs of what was missed and what was given in its place, with their counts."""
    errors = (
        (set(a) - set(b), set(b) - set(a)) for a, b in zip(truth, given, strict=True) if a != b
    )
    named = (tuple(", ".join(sorted(side)) or "nothing" for side in error) for error in errors)
    return collections.Counter(named).most_common(_MOST_CONFUSIONS)


def _suspects(
    rows: Examples, given: list[list[str]], confidence: np.ndarray, is_right: np.ndarray
) -> list[list[Any]]:
    doubted = np.flatnonzero(~is_right & (confidence >= _SUSPECT_CONFIDENCE))
    suspects = []
    for row in doubted[np.argsort(-confidence[doubted], kind="stable")]:
        text, place = "\n".join(sides(rows.texts[row])), rows.places[row]
        suspects.append([
            *([Path(place.table).name, place.number] if place else ["", ""]),
            rows.domains[row],
            text if len(text) <= _QUOTED_CHARACTERS else f"{text[:_QUOTED_CHARACTERS]}…",
            ", ".join(names_in(rows.labels[row])),
            ", ".join(given[row]),
            round(float(confidence[row]), 3),
        ])  # fmt: skip
    return suspects
