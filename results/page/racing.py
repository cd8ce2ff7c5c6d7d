"""The tables and the figure of `mscl auto` beside its peers, on the twelve corpora."""

import statistics

from matplotlib.figure import Figure

from benchmarks import forecast_prior
from benchmarks.twelve_records import records_of
from mscl_jax.racing.forecast import forecast
from mscl_jax.studies.reports import drawing
from mscl_jax.studies.reports.cells import Cell, Table, gain_cell, number_cell, share_cell
from mscl_jax.studies.reports.estimates import Estimate
from results.page.studies import CORPORA

_OURS = "auto_10m"
_ENTRANTS = {
    _OURS: "auto, 10 min",
    "auto_1m": "auto, 1 min",
    "release_10m": "Former auto",
    "minilm": "Fine-tuned MiniLM",
    "tf_idf": "TF-IDF",
}


def _scores() -> dict[str, dict[str, float]]:
    """By entrant and corpus, the mean over the targets."""
    return {
        entrant: {
            corpus: statistics.fmean(target["macro_f1"] for target in record["targets"].values())
            for corpus, record in records_of(entrant).items()
        }
        for entrant in _ENTRANTS
    }


def scores() -> Table:
    found = _scores()

    def summary(entrant: str) -> list[Cell]:
        theirs = found[entrant]
        leads = [found[_OURS][corpus] - score for corpus, score in theirs.items()]
        seconds = statistics.fmean(run["wall_seconds"] for run in records_of(entrant).values())
        return [
            share_cell(statistics.fmean(theirs.values())),
            gain_cell(Estimate.of(leads) if entrant != _OURS else None),
            number_cell(seconds / 60, ".1f"),
        ]

    rows = [
        [Cell(title), *(share_cell(by[at]) for by in found.values())]
        for at, title in CORPORA.items()
    ]
    titles = map(Cell, ["Mean", "The first column's lead", "Mean minutes"])
    rows += map(list, zip(titles, *map(summary, found), strict=True))
    return Table("", "", ["Macro-F1 (%)", *(_ENTRANTS[name] for name in found)], rows)


def ranges(entrant: str) -> dict[str, tuple[float, float]]:
    """By corpus, with the prior that the other corpora give."""
    records, found = records_of(entrant), {}
    for corpus in CORPORA:
        record, others = records[corpus], forecast_prior.races(without=corpus)
        scores, prior = forecast_prior.left_out(record), forecast_prior.learn(others)
        given = forecast("macro_f1", scores, record["standard_errors"], prior)
        found[corpus] = given["low"], given["high"]
    return found


def trust() -> Table:
    records, given = records_of(_OURS), ranges(_OURS)

    def cells(*corpora: str) -> list[Cell]:
        targets = {corpus: records[corpus]["targets"].values() for corpus in corpora}
        held = [given[c][0] <= t["macro_f1"] <= given[c][1] for c in corpora for t in targets[c]]
        coverage, size = (
            statistics.fmean(statistics.fmean(t[name] for t in own) for own in targets.values())
            for name in ["set_coverage", "set_size"]
        )
        return [Cell(f"{sum(held)}/{len(held)}"), share_cell(coverage), number_cell(size, ".2f")]

    rows = [
        [Cell(CORPORA[corpus]), Cell(f"{100 * low:.0f} to {100 * high:.0f}"), *cells(corpus)]
        for corpus, (low, high) in given.items()
    ]
    rows.append([Cell("All"), Cell(), *cells(*records)])
    return Table("", "", ["Corpus", "80% range", "Targets in it", "90% sets cover", "Size"], rows)


def by_corpus() -> Figure:
    found = _scores()
    order = sorted(CORPORA, key=lambda corpus: found["tf_idf"][corpus] - found[_OURS][corpus])
    figure, (axes,) = drawing.panels(1, 1, 6.8, 4.2)
    places = range(len(order))
    for number, ((entrant, by), marker) in enumerate(zip(found.items(), "o.^sx", strict=True)):
        label = f"{_ENTRANTS[entrant]}: mean {100 * statistics.fmean(by.values()):.1f}"
        style = {"color": drawing.colour(number), "label": label, "zorder": 3 + number}
        axes.plot([100 * by[corpus] for corpus in order], places, marker, **style)
    ends = ([100 * end(by[c] for by in found.values()) for c in order] for end in [min, max])
    axes.hlines(places, *ends, color="0.8", lw=1)
    axes.set_yticks(places, [CORPORA[corpus] for corpus in order])
    axes.set(xlabel="Macro-F1 on unseen domains (%)", ylim=(len(order) - 0.5, -0.5))
    figure.legend(loc="outside upper center", ncols=3)
    return figure
