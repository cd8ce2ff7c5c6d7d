"""The tables and the figure of `mscl auto` beside its peers."""

import json
import statistics
from collections.abc import Iterator
from typing import Any

from matplotlib.figure import Figure

from mscl_jax.studies.reports import drawing
from mscl_jax.studies.reports.cells import Cell, Table, number_cell, share_cell
from mscl_jax.studies.reports.published import published_tables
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
    "tf_idf": "scikit-learn SVM",
    "minilm": "MiniLM",
    "setfit": "SetFit",
}
# Its records' macro-F1 counts the 59 languages that it lacks, and so is not the package's.
_LACKS_LABELS = "Languages", "tweets"
_PAPERS_ENCODERS = {"distilbert-base-uncased": "DistilBERT", "roberta-large": "RoBERTa-large"}


def _corpora() -> Iterator[tuple[str, dict[str, Any]]]:
    """Those that have had a whole race, with their records by system."""
    for corpus, title in _CORPORA.items():
        paths = RECORDS.glob(f"auto/{corpus}/*.json")
        if "auto_20m" in (records := {p.stem: json.loads(p.read_text()) for p in paths}):
            yield title, records


def scores() -> Table:
    by_target = {
        f"{title}, {target}": [
            records[name]["targets"][target]["macro_f1"] if name in records else None
            for name in _SYSTEMS
        ]
        for title, records in _corpora()
        for target in records["auto_20m"]["targets"]
        if (title, target) != _LACKS_LABELS
    }
    rows = [
        [Cell(name), *(Cell("not run") if score is None else share_cell(score) for score in row)]
        for name, row in by_target.items()
    ]
    columns = zip(*by_target.values(), strict=True)
    means = [
        Cell() if None in column else share_cell(statistics.fmean(column)) for column in columns
    ]
    return Table("", "", ["Macro-F1 (%)", *_SYSTEMS.values()], [*rows, [Cell("Mean"), *means]])


def trust() -> Table:
    *_, (_, at_random) = _trust_rows("random_split")
    named = [*_trust_rows("left_out"), ("Mean, from a random split", at_random)]
    rows = [[Cell(name), *cells] for name, cells in named]
    header = ["Target", "80% range", "Its width", "90% sets cover", "Their size"]
    return Table("", "", header, rows)


def _trust_rows(fitted_on: str) -> Iterator[tuple[str, list[Cell]]]:
    """One for each target, and then their mean."""

    def cells(verdict: str, width: float, coverage: float, size: float) -> list[Cell]:
        return [Cell(verdict), share_cell(width), share_cell(coverage), number_cell(size, ".2f")]

    held, figures = [], []
    for title, records in _corpora():
        race = records["auto_20m"]
        fit = race["trust"][fitted_on]
        low, high = fit["estimate"]["low"], fit["estimate"]["high"]
        for target, found in race["targets"].items():
            if (title, target) == _LACKS_LABELS:
                continue
            held.append(low <= found["macro_f1"] <= high)
            figures.append(
                (high - low, fit["sets"][target]["coverage"], fit["sets"][target]["size"])
            )
            verdict = f"{100 * low:.1f} to {100 * high:.1f}, {'held' if held[-1] else 'missed'}"
            yield f"{title}, {target}", cells(verdict, *figures[-1])
    means = map(statistics.fmean, zip(*figures, strict=True))
    yield "Mean", cells(f"held {sum(held)} of {len(held)}", *means)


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
    point("tf_idf", records["tf_idf"]["seconds"] / 60, "scikit-learn SVM", lift=6)
    point("minilm", whole, "Fine-tuned MiniLM")
    point("setfit", whole, "SetFit")
    axes.set(xlabel="Minutes given, on two CPU cores", ylabel="Accuracy (%)", xlim=(-0.5, 29))
    axes.set(title="Amazon reviews of two products that no model saw", xticks=range(0, 21, 5))
    axes.margins(y=0.12)
    return figure
