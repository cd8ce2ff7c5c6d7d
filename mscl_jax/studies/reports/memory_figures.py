"""The figures of a study that sets the queue's length against the batch size."""

import functools
import textwrap
from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.transforms import offset_copy

from mscl_jax.studies.reports import costs, drawing
from mscl_jax.studies.reports.drawing import Drawn
from mscl_jax.studies.reports.estimates import Estimate
from mscl_jax.studies.reports.memory_answer import BATCH, GRID, MEMORY
from mscl_jax.studies.reports.study import Runs, Study
from mscl_jax.studies.sweeps.records import group

_LEAST_SPAN = 10  # Points. With few seeds, a narrower scale would paint luck as an effect.
_MARKERS, _GAP_INCHES = "osD^v<>ph*", 0.11
_ERM = "erm"


def _panels(study: Study) -> dict[str, list[Runs]]:
    """By title, the settings of each arm, with those of `erm` at the same batch sizes."""
    arms, settings, panels = study.arms(GRID), study.settings(), {}
    for arm in [arm for arm in arms if not study.is_plain_erm(arm)] or arms:
        by_setting = group(arm, study.fields)
        bases = [study.erm_for(runs, settings, study.fields) for runs in by_setting]
        extra = [runs for runs in settings if runs in bases and runs not in by_setting]
        panels[textwrap.fill(study.label(arm, GRID), 45)] = extra + by_setting
    return panels


def _queue(study: Study, runs: Runs) -> str:
    settings = runs[0].settings
    if "scl_memory" in settings["method"]:
        return f"M = {settings[MEMORY]}"
    return _ERM if study.is_plain_erm(runs) else "no queue"


def _queues(study: Study, settings: list[Runs]) -> list[str]:
    ordered = sorted(
        settings, key=lambda runs: (_queue(study, runs) != _ERM, runs[0].settings[MEMORY])
    )
    return list(dict.fromkeys(_queue(study, runs) for runs in ordered))


def _batches(settings: list[Runs]) -> list[int]:
    return sorted({runs[0].settings[BATCH] for runs in settings})


def colour_limits(scores: list[float]) -> tuple[float, float]:
    """Wide enough for every single seed's score, so that colours differ no more than seeds do."""
    middle, span = (min(scores) + max(scores)) / 2, max(max(scores) - min(scores), _LEAST_SPAN)
    return middle - span / 2, middle + span / 2


def heat_maps(study: Study) -> Drawn:
    """Of the scores, and of their gains over `erm`."""
    if not {MEMORY, BATCH} <= {*study.fields}:
        return
    shown = {k: v for k, v in _panels(study).items() if _queue(study, v[-1]).startswith("M")}
    cells, everything = [runs for settings in shown.values() for runs in settings], study.settings()
    if not (scores := [100 * s for runs in cells for s in study.mean_by_seed(runs).values()]):
        return
    spread = "Mean ± standard deviation over seeds." if study.seeds > 1 else "One seed."
    notes = "An asterisk marks gradient caching. Picking the best cell is an oracle."
    label = f"{study.metric_name} on the targets (%)"
    figure = _heat_map(study, shown, study.mean, colour_limits(scores), label)
    scale = f"The colours span every seed's score, and at least {_LEAST_SPAN} points."
    yield figure, "memory against batch", f"{spread} {scale} {notes}"

    def gain(runs: Runs) -> Estimate | None:
        return study.gain_over_seeds(runs, study.erm_for(runs, everything, study.fields))

    shown = {k: [r for r in v if not study.is_plain_erm(r)] for k, v in shown.items()}
    if gains := [found for settings in shown.values() for found in map(gain, settings) if found]:
        reach = max(_LEAST_SPAN / 2, *(100 * (abs(g.mean) + (g.deviation or 0)) for g in gains))
        figure = _heat_map(study, shown, gain, (-reach, reach), "Gain over erm (points)")
        pairing = "Each run is paired with erm's, at the same batch size and seed."
        yield figure, "gain over erm", f"{pairing} {spread} {notes}"


def _heat_map(
    study: Study,
    shown: dict[str, list[Runs]],
    estimate: Callable[[Runs], Estimate | None],
    limits: tuple[float, float],
    label: str,
) -> Figure:
    figure, panels = drawing.panels(len(shown), 3, 4.9, 3.4)
    is_gain, scale = limits[0] == -limits[1], Normalize(*limits)
    colours = colormaps["RdBu" if is_gain else "viridis"]
    for axes, (title, settings) in zip(panels, shown.items(), strict=True):
        queues, batches = _queues(study, settings), _batches(settings)
        grid = np.full((len(batches), len(queues)), np.nan)
        # Where settings share a cell, the best on validation comes last, and takes it.
        ranked = reversed(study.best_first(settings))
        by_cell = {
            (batches.index(r[0].settings[BATCH]), queues.index(_queue(study, r))): r for r in ranked
        }
        for (row, column), runs in by_cell.items():
            text, is_dark = "missing", False
            if mean := estimate(runs):
                grid[row, column] = value = 100 * mean.mean
                text = format(value, "+z.1f" if is_gain else ".1f")
                text += "*" * costs.is_gradient_cached(runs[0].settings)
                text += "" if mean.deviation is None else f"\n± {100 * mean.deviation:.1f}"
                text += f"\n({mean.count} of {study.seeds})" * (mean.count < study.seeds)
                is_dark = np.dot(colours(scale(value))[:3], [0.3, 0.6, 0.1]) < 0.5
            axes.text(column, row, text, ha="center", va="center", color="w" if is_dark else "k")
        image = axes.imshow(grid, colours, scale, origin="lower", aspect="auto")
        if queues[0] == _ERM:
            axes.axvline(0.5, color="w", lw=4)
        axes.set_xticks(range(len(queues)), [name.removeprefix("M = ") for name in queues])
        axes.set_yticks(range(len(batches)), batches)
        axes.set(xlabel="Memory size M", ylabel="True batch size", title=title)
    figure.colorbar(image, ax=panels, label=label)
    return figure


def against_costs(study: Study) -> Drawn:
    if BATCH not in study.fields and "train.chunk_size" not in study.fields:
        return
    spread = "A batch's points lie within a few MiB, and are set apart sideways. "
    kinds: list[tuple[str, str, Callable[[Runs], float | None], str]] = [
        ("memory", "Memory for each device (MiB)", costs.peak_mebibytes, spread),
        ("time", "Training time (s)", functools.partial(costs.mean_seconds, part="training"), ""),
    ]
    for name, label, cost, note in kinds:
        if figure := _against(study, cost, label, is_spread=bool(note)):
            caption = f"Colour gives the batch size, and shape the queue. {note}"
            caption += "Bars are a standard deviation over seeds. " * (study.seeds > 1)
            caption += (
                "Hollow points use gradient caching. The front is of target scores: an oracle."
            )
            yield figure, f"score against {name}", caption


def _against(
    study: Study, cost: Callable[[Runs], float | None], label: str, is_spread: bool
) -> Figure | None:
    def point(runs: Runs) -> tuple[float, float] | None:
        spent, mean = cost(runs), study.mean(runs)
        return None if spent is None or mean is None else (spent, 100 * mean.mean)

    everything, shown = study.settings(), _panels(study)
    if len(set(points := [*filter(None, map(point, everything))])) < 2:
        return None
    queues, batches = _queues(study, everything), _batches(everything)
    front = costs.pareto_front(points)
    colours = {size: drawing.colour(at) for at, size in enumerate(batches)}
    markers = {name: _MARKERS[at % len(_MARKERS)] for at, name in enumerate(queues)}
    figure, panels = drawing.panels(len(shown), 3, 7 if len(shown) == 1 else 4.9, 3.8)
    for axes, (title, settings) in zip(panels, shown.items(), strict=True):
        to_the_edge = [*front, (max(points)[0], front[-1][1])]
        axes.step(*zip(*to_the_edge, strict=True), where="post", color="0.6", lw=1)
        for runs in settings:
            if (place := point(runs)) and (mean := study.mean(runs)):
                colour = colours[runs[0].settings[BATCH]]
                fill = "none" if costs.is_gradient_cached(runs[0].settings) else colour
                queue = _queue(study, runs)
                inches = is_spread * _GAP_INCHES * (queues.index(queue) - (len(queues) - 1) / 2)
                style = {"color": colour, "transform": offset_copy(axes.transData, figure, inches)}
                error = 100 * (mean.deviation or 0)
                axes.plot(*place, markers[queue], mfc=fill, **style)
                axes.plot([place[0]] * 2, [place[1] - error, place[1] + error], alpha=0.4, **style)
                axes.update_datalim([(place[0], place[1] - error), (place[0], place[1] + error)])
        axes.set(xlabel=label, ylabel=f"{study.metric_name} on the targets (%)", title=title)
        axes.sharex(panels[0])
        axes.sharey(panels[0])
        axes.margins(x=0.12)
    words = {
        name: name.replace("M = 0", "no memory").replace("M =", "memory of") for name in queues
    }
    keys: dict[str, dict[str, Any]] = {
        **{f"batch {size}": {"color": colour, "lw": 6} for size, colour in colours.items()},
        **{words[name]: {"marker": m, "color": "0.3", "lw": 0} for name, m in markers.items()},
        "Pareto front": {"color": "0.6", "lw": 1},
    }
    figure.legend([Line2D([], [], **key) for key in keys.values()], keys, loc="outside right upper")
    return figure
