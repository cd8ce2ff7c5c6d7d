"""Several runs' analyses side by side."""

import textwrap

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from mscl_jax.studies.analysis.domains import Analysis
from mscl_jax.studies.analysis.shortcuts import Shortcut
from mscl_jax.studies.reports import drawing
from mscl_jax.studies.reports.cells import Cell, Table, number_cell
from mscl_jax.studies.reports.formats import Picture

_MOST_BARS, _MOST_NAMES, _MOST_COUNTS = 12, 20, 12  # More would be unreadable.


def _pairs(analyses: list[Analysis]) -> list[str]:
    return list(dict.fromkeys(pair for analysis in analyses for pair in analysis.a_distances))


def distance_table(analyses: list[Analysis]) -> Table:
    rows = [
        [Cell(pair), *(number_cell(a.a_distances.get(pair), ".2f") for a in analyses)]
        for pair in _pairs(analyses)
    ]
    caption = "0 if a linear classifier cannot tell the domains apart in z, and 2 if it always can."
    return Table("A-distance", caption, ["domains", *(a.label for a in analyses)], rows)


def shortcut_tables(analyses: list[Analysis]) -> list[Table]:
    caption = (
        "Words that occur in one source only, and that the model leans on. The effect is how far "
        "the label's log-odds fall, on average, when the word is deleted from a training text."
    )
    header = ["word", "domain", "label", "texts", "effect"]

    def row(shortcut: Shortcut) -> list[Cell]:
        names = map(Cell, [shortcut["word"], shortcut["domain"], shortcut["label"]])
        return [*names, number_cell(shortcut["texts"], "d"), number_cell(shortcut["effect"], ".2f")]

    return [
        Table(
            f"Likely shortcuts: {analysis.label}", caption, header, [*map(row, analysis.shortcuts)]
        )
        for analysis in analyses
        if analysis.shortcuts
    ]


def _distances(analyses: list[Analysis]) -> Figure:
    figure, (axes,) = drawing.panels(1, 1, 9, 3.8)
    pairs, width = _pairs(analyses)[:_MOST_BARS], 0.8 / len(analyses)
    bars = [
        axes.bar(
            np.arange(len(pairs)) + (index + 0.5) * width - 0.4,
            np.array([analysis.a_distances.get(pair) for pair in pairs], float),
            width,
            color=drawing.colour(index),
        )
        for index, analysis in enumerate(analyses)
    ]
    axes.set_xticks(range(len(pairs)), pairs, rotation=25, ha="right")
    axes.set_ylabel("A-distance")
    axes.set_ylim(top=2)
    figure.legend(bars, [f" {analysis.label}" for analysis in analyses], loc="outside right upper")
    return figure


def tsne_maps(analyses: list[Analysis]) -> Figure:
    figure, panels = drawing.panels(2 * len(analyses), len(analyses), 4.6, 3.6)
    for index, analysis in enumerate(analyses):
        points = np.column_stack([analysis.tsne["x"], analysis.tsne["y"]])
        # Drawn in a random order, so that no group covers the others.
        order = np.random.default_rng(0).permutation(len(points))
        for axes, view in zip(panels[index :: len(analyses)], ["class", "domain"], strict=True):
            names, ids = np.unique(analysis.tsne[view], return_inverse=True)
            axes.scatter(*points[order].T, s=5, lw=0, c=[drawing.colour(at) for at in ids[order]])
            axes.set_title(textwrap.fill(f"{analysis.label}, by {view}", 45))
            axes.set_axis_off()
            if len(names) <= _MOST_NAMES:
                for at, name in enumerate(names):
                    axes.plot([], [], "o", color=drawing.colour(at), label=name)
                drawing.legend(axes)
    return figure


def _confusions(analyses: list[Analysis]) -> Figure:
    matrices = [(a, name, np.array(rows)) for a in analyses for name, rows in a.confusions.items()]
    side = min(3 + 0.12 * max(len(analysis.classes) for analysis in analyses), 14)
    figure, panels = drawing.panels(len(matrices), 4, side, side)
    for axes, (analysis, domain, counts) in zip(panels, matrices, strict=True):
        shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
        axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
        axes.set_xticks(range(len(counts)), analysis.classes, rotation=90)
        axes.set_yticks(range(len(counts)), analysis.classes)
        title = textwrap.fill(f"{analysis.label} on {domain}", 36)
        axes.set(xlabel="Predicted", ylabel="True", title=title)
        for (row, column), count in np.ndenumerate(counts) if len(counts) <= _MOST_COUNTS else []:
            colour = "w" if shares[row, column] > 0.5 else "k"
            axes.text(column, row, count, ha="center", va="center", color=colour)
    return figure


def make_figures(analyses: list[Analysis]) -> list[Picture]:
    described = [
        (_distances, "a_distance", "A-distance", "The first rows of the table."),
        (tsne_maps, "tsne", "t-SNE of z", "The same points by class, and below by domain."),
        (_confusions, "confusion", "Confusions", "Shaded by the share of each true class."),
    ]
    with matplotlib.rc_context(drawing.STYLE):
        return [drawing.picture(draw(analyses), *words) for draw, *words in described]
