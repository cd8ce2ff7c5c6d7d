"""The page's figures."""

import matplotlib
from matplotlib.figure import Figure

from mscl_jax.studies.analysis.figures import tsne_maps
from mscl_jax.studies.reports import drawing
from mscl_jax.studies.reports.formats import Picture
from results.page.claims import LEAST_SEEDS, claims
from results.page.racing import by_corpus
from results.page.studies import analyses


def _claims() -> Figure:
    rows = claims()
    figure, (axes,) = drawing.panels(1, 1, 9, 1.1 + 0.3 * len(rows))
    places, published = range(len(rows)), [100 * claim.published for claim in rows]
    axes.axvline(0, color="0.6", lw=1)
    axes.errorbar(
        [100 * claim.measured.mean for claim in rows],
        places,
        xerr=[100 * (claim.measured.margin or 0) for claim in rows],
        fmt="o",
        color=drawing.colour(0),
        label="Measured at small scale, with a 95% interval",
    )
    few = [
        (100 * claim.measured.mean, at)
        for at, claim in enumerate(rows)
        if claim.seeds < LEAST_SEEDS
    ]
    hollow = {"color": drawing.colour(0), "markerfacecolor": "white", "zorder": 3}
    axes.plot(*zip(*few, strict=True), "o", **hollow, label="Too few seeds for a verdict")
    axes.plot(published, places, "D", color=drawing.colour(1), label="Published, at full size")
    axes.set_yticks(places, [claim.title for claim in rows])
    axes.set(xlabel="Gain on unseen domains (points)", ylim=(len(rows) - 0.5, -0.5))
    figure.legend(loc="outside upper center", ncols=2)
    return figure


def make_figures() -> list[Picture]:
    with matplotlib.rc_context(drawing.STYLE):
        figures = {"auto": by_corpus(), "claims": _claims(), "tsne": tsne_maps(analyses())}
        return [drawing.picture(figure, name, "", "") for name, figure in figures.items()]
