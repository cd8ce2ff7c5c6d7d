"""The table of estimates, updates and novelty on the twelve corpora."""

import json
from typing import Any

from mscl_jax.studies.reports.cells import Cell, Table, number_cell
from results.page.studies import RECORDS

# Each column's part of the record, its figure there, and how that is written in percent.
_COLUMNS = {
    "Error": ("no_labels", "error", ".1f"),
    "Forecast's error": ("no_labels", "forecast_error", ".1f"),
    "Error, 50 labels": ("picked", "error", ".1f"),
    "Update's gain": ("update", "macro_f1", "+z.1f"),
    "Novelty's AUROC": ("novelty", "auroc", ".0f"),
}


def _record() -> dict[str, Any]:
    record: dict[str, Any] = json.loads((RECORDS / "benchmarks" / "first_day.json").read_text())
    return record


def by_corpus() -> Table:
    record = _record()
    rows = [
        [
            Cell(name.replace("_", " ")),
            *(number_cell(100 * found[part][key], form) for part, key, form in _COLUMNS.values()),
        ]
        for name, found in (record["corpora"] | {"Mean": record["mean_over_corpora"]}).items()
    ]
    return Table("", "", ["Corpus", *_COLUMNS], rows)


def ranges() -> Table:
    means = _record()["mean_over_corpora"]
    titles = {"no_labels": "No labels", "skewed": "No labels, skewed", "picked": "50 picked labels"}
    keys = "holds", "width", "shares_hold"
    rows = [
        [
            Cell(title),
            *(number_cell(100 * means[part][key], ".0f") for key in keys),
        ]
        for part, title in titles.items()
    ]
    return Table("", "", ["80% ranges (%)", "Accuracy's held", "Its width", "Shares' held"], rows)
