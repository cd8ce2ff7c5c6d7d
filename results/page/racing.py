"""The tables and the figure of `mscl auto` beside its peers."""

import json
import statistics
from collections.abc import Iterator
from typing import Any

from matplotlib.figure import Figure

from mscl_jax.reports import drawing
from mscl_jax.reports.cells import Cell, Table, number_cell, share_cell
from mscl_jax.reports.published import published_tables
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
_PAPERS_ENCODERS = {"distilbert-base-uncased": "DistilBERT", "roberta-large": "RoBERTa-large"}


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
            Cell("EPYC" if "EPYC" in record["machine"]["cpu"] else "Xeon"),
        ]
        for title, records in _corpora()
        for record in filter(None, map(records.get, ["auto_20m", "auto_2m"]))
    ]
    return Table("", "", ["Race", "Chosen", "Minutes taken", "Processor"], rows)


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


def _papers_scores(targets: list[str]) -> Iterator[tuple[str, float]]:
    """Tan et al.'s mean accuracy on these Amazon products from all labels, by encoder."""
    for table in published_tables():
        if table["task"] == {"data.corpus": "amazon", "data.protocol": "cd", "data.train_size": 0}:
            row = dict(zip(table["domains"], table["rows"]["scl_memory 128"], strict=True))
            yield _PAPERS_ENCODERS[table["encoder"]], statistics.mean(row[t][0] for t in targets)


def score_against_time() -> Figure:
    records = dict(_corpora())["Amazon"]
    targets = list(records["auto_20m"]["targets"])
    figure, (axes,) = drawing.panels(1, 1, 6.4, 3.1)

    def point(system: str, minutes: float, name: str, lift: int = 0) -> None:
        score = 100 * statistics.mean(records[system]["targets"][t]["accuracy"] for t in targets)
        colour = drawing.colour(0) if system.startswith("auto") else "0.2"
        axes.plot(minutes, score, "o", color=colour)
        beside = {"xytext": (7, lift - 1), "textcoords": "offset points", "va": "center"}
        axes.annotate(f"{name}, {score:.1f}", (minutes, score), color=colour, **beside)

    for encoder, score in _papers_scores(targets):
        axes.axhline(score, color="0.6", lw=1, ls="--")
        axes.text(0, score + 0.25, f"Tan et al. with {encoder} on a GPU, {score:.1f}", color="0.4")
    short, whole = (records[race]["budget_seconds"] / 60 for race in ["auto_2m", "auto_20m"])
    point("auto_2m", short, "mscl auto")
    point("auto_20m", whole, "mscl auto")
    point("tf_idf", records["tf_idf"]["seconds"] / 60, "TF-IDF", lift=6)
    point("minilm", whole, "Fine-tuned MiniLM")
    point("setfit", whole, "SetFit")
    axes.set(xlabel="Minutes given, on two CPU cores", ylabel="Accuracy (%)", xlim=(-0.5, 29))
    axes.set(title="Amazon reviews of two products that no model saw", xticks=range(0, 21, 5))
    axes.margins(y=0.12)
    return figure
