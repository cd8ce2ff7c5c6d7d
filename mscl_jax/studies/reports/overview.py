"""One table of all the entrants on all the data sets: methods, races and baselines."""

import dataclasses
import statistics
from collections.abc import Iterator
from typing import NamedTuple

from mscl_jax.studies.reports import costs
from mscl_jax.studies.reports.cells import (
    Cell,
    Table,
    gain_cell,
    interval_cell,
    number_cell,
    share_cell,
    trimmed_table,
)
from mscl_jax.studies.reports.estimates import Estimate
from mscl_jax.studies.reports.study import METRIC_NAMES, Runs, Study
from mscl_jax.studies.sweeps.records import BUDGET

_LEAST_DATA_SETS = 3  # An interval over fewer says nothing.
Column = tuple[str, frozenset[str]]  # A data set's name, and its targets.


class _Entry(NamedTuple):
    score: float
    seconds: float | None
    is_erm: bool


def _entrants(study: Study) -> Iterator[tuple[str, Runs, bool]]:
    """Each with its runs, and whether it is a baseline."""
    for runs in study.selected():
        if runs[0].is_race:
            yield f"auto, {runs[0].settings[BUDGET] / 60:.3g} min", runs, False
        else:
            yield study.label(runs, study.hyperparameters), runs, False
    yield from ((name, runs, True) for name, runs in study.baselines().items())


def _entries(studies: list[Study]) -> dict[str, dict[Column, _Entry]]:
    found: dict[str, dict[Column, _Entry]] = {}
    for study in studies:
        for name, runs, is_baseline in _entrants(study):
            row = found.setdefault(name, {})
            if mean := study.mean(runs):
                is_erm = not is_baseline and study.is_plain_erm(runs)
                row[_column(study)] = _Entry(mean.mean, costs.mean_seconds(runs, "total"), is_erm)
    return found


def _column(study: Study) -> Column:
    return study.name, frozenset(study.domains)


def overview_tables(studies: list[Study], metric: str | None) -> list[Table]:
    """None for a few data sets, unless races meet runs. By default the metric is macro-F1."""
    metric = metric or "macro_f1"
    studies = [
        dataclasses.replace(study, metric=metric) for study in studies if not study.only_chooses
    ]
    columns = list(dict.fromkeys(map(_column, studies)))
    if len(columns) < _LEAST_DATA_SETS and len({study.records[0].is_race for study in studies}) < 2:
        return []
    entries = _entries(studies)
    whole = {name: row for name, row in entries.items() if len(row) == len(columns)}
    bases = [row for row in whole.values() if all(entry.is_erm for entry in row.values())]

    def rank(score: float, column: Column) -> float:
        scores = [row[column].score for row in whole.values()]
        return sum(other > score for other in scores) + (scores.count(score) + 1) / 2

    def summary(row: dict[Column, _Entry]) -> list[Cell]:
        gains = [row[at].score - bases[0][at].score for at in columns] if len(bases) == 1 else []
        seconds = [entry.seconds for entry in row.values() if entry.seconds is not None]
        return [
            interval_cell(Estimate.of(entry.score for entry in row.values())),
            number_cell(statistics.fmean(rank(row[at].score, at) for at in columns), ".1f"),
            gain_cell(Estimate.of(gains) if any(gains) else None),
            number_cell(sum(seconds) / 60 if len(seconds) == len(columns) else None, ".1f"),
        ]

    rows = [
        [
            Cell(name),
            *(share_cell(row[at].score if at in row else None) for at in columns),
            *(summary(row) if name in whole else []),
        ]
        for name, row in entries.items()
    ]
    header = ["entrant", *(name for name, _ in columns), "mean", "rank", "gain over erm", "minutes"]
    caption = (
        f"{METRIC_NAMES[metric]} in percent, as the mean over each data set's targets and seeds. "
        "An interval is a 95% t-interval that counts each data set once. The rank is the mean "
        "among the entrants that have finished, and the minutes are for one run on each."
    )
    table = trimmed_table("All data sets", caption, header, rows)
    return [dataclasses.replace(table, is_printed=True)]
