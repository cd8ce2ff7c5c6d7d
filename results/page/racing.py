"""The tables of `mscl auto` beside its peers."""

import json
from collections.abc import Iterator
from typing import Any

from mscl_jax.reports.cells import Cell, Table, number_cell, share_cell
from results.page.studies import RECORDS

_CORPORA = {
    "amazon": "Amazon",
    "pheme": "PHEME",
    "fdu_mtl": "FDU-MTL",
    "tweets": "Tweets",
    "languages": "Languages",
}
_SYSTEMS = {
    "auto_20m": "auto, 20 min",
    "auto_2m": "auto, 2 min",
    "tf_idf": "TF-IDF",
    "minilm": "MiniLM",
    "setfit": "SetFit",
}


def _corpora() -> Iterator[tuple[str, dict[str, Any]]]:
    """Those that have had a whole race, with their records by system."""
    for corpus, title in _CORPORA.items():
        paths = RECORDS.glob(f"auto/{corpus}/*.json")
        if "auto_20m" in (records := {p.stem: json.loads(p.read_text()) for p in paths}):
            yield title, records


def scores() -> Table:
    def cell(record: Any, target: str) -> Cell:
        return share_cell(record["targets"][target]["macro_f1"]) if record else Cell("not run")

    rows = [
        [Cell(f"{title}, {target}"), *(cell(records.get(name), target) for name in _SYSTEMS)]
        for title, records in _corpora()
        for target in records["auto_20m"]["targets"]
    ]
    return Table("", "", ["Macro-F1 (%)", *_SYSTEMS.values()], rows)


def choices() -> Table:
    rows = [
        [
            Cell(f"{title}, {record['budget_seconds'] / 60:.0f} min"),
            Cell(record["chosen"]["name"]),
            number_cell(record["seconds_with_downloads"] / 60, ".1f"),
        ]
        for title, records in _corpora()
        for record in filter(None, map(records.get, ["auto_20m", "auto_2m"]))
    ]
    return Table("", "", ["Race", "Chosen", "Minutes taken"], rows)


def trust() -> Table:
    def cells(own: Any, target: str, score: float) -> list[Cell]:
        low, high, sets = own["estimate"]["low"], own["estimate"]["high"], own["sets"][target]
        verdict = "held" if low <= score <= high else "missed"
        return [
            Cell(f"{100 * low:.1f} to {100 * high:.1f}, {verdict}"),
            share_cell(high - low),
            share_cell(sets["coverage"]),
            number_cell(sets["size"], ".2f"),
        ]

    rows = [
        [
            Cell(f"{title}, {target}"),
            Cell(words),
            *cells(race["trust"][key], target, own["macro_f1"]),
        ]
        for key, words in [("left_out", "left-out domains"), ("random_split", "a random split")]
        for title, records in _corpora()
        for race in [records["auto_20m"]]
        for target, own in race["targets"].items()
    ]
    header = ["Target", "Fitted on", "80% range", "Its width", "90% sets cover", "Their size"]
    return Table("", "", header, rows)
