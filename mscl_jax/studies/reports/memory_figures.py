"""The figures of a study that sets the queue's length against the batch size."""

import textwrap
from typing import Any

import numpy as np
from matplotlib.lines import Line2D

from mscl_jax.config.root import fields_marked
from mscl_jax.core.roles import Trait
from mscl_jax.studies.reports import costs, drawing
from mscl_jax.studies.reports.drawing import Drawn
from mscl_jax.studies.reports.study import Runs, Study, is_plain_erm
from mscl_jax.studies.sweeps.records import group

_MEMORY, _BATCH = "scl.memory_size", "train.batch_size"
_GRID = (_MEMORY, _BATCH, *fields_marked(Trait.BY_BATCH))
_LEAST_SPAN = 10  # Points. With few seeds, a narrower scale would paint luck as an effect.
_MARKERS = "osD^v<>ph*"
_ERM = "erm"


def _panels(study: Study) -> dict[str, list[Runs]]:
    """By title, the settings of each arm, with those of `erm` at the same batch sizes."""
    arms, settings, panels = study.arms(_GRID), study.settings(), {}
    for arm in [arm for arm in arms if not is_plain_erm(arm[0].settings)] or arms:
        by_setting = group(arm, study.fields)
        bases = [study.erm_for(runs, settings, study.fields) for runs in by_setting]
        extra = [runs for runs in settings if runs in bases and runs not in by_setting]
        panels[textwrap.fill(study.label(arm, _GRID), 45)] = extra + by_setting
    return panels


def _queue(runs: Runs) -> str:
    settings = runs[0].settings
    if "scl_memory" in settings["method"]:
        return f"M = {settings[_MEMORY]}"
    return _ERM if is_plain_erm(settings) else "no queue"


def _queues(settings: list[Runs]) -> list[str]:
    ordered = sorted(settings, key=lambda runs: (_queue(runs) != _ERM, runs[0].settings[_MEMORY]))
    return list(dict.fromkeys(map(_queue, ordered)))


def _batches(settings: list[Runs]) -> list[int]:
    return sorted({runs[0].settings[_BATCH] for runs in settings})


def colour_limits(scores: list[float]) -> tuple[float, float]:
    """Wide enough for every single seed's score, so that colours differ no more than seeds do."""
    middle, span = (min(scores) + max(scores)) / 2, max(max(scores) - min(scores), _LEAST_SPAN)
    return middle - span / 2, middle + span / 2


def heat_map(study: Study) -> Drawn:
    if not {_MEMORY, _BATCH} <= {*study.fields}:
        return
    shown = {k: v for k, v in _panels(study).items() if _queue(v[-1]).startswith("M")}
    cells = [runs for settings in shown.values() for runs in settings]
    scores = [100 * score for runs in cells for score in study.mean_by_seed(runs).values()]
    if not scores:
        return
    low, high = colour_limits(scores)
    figure, panels = drawing.panels(len(shown), 3, 4.9, 3.4)
    for axes, (title, settings) in zip(panels, shown.items(), strict=True):
        queues, batches = _queues(settings), _batches(settings)
        grid = np.full((len(batches), len(queues)), np.nan)
        # Where settings share a cell, the best on validation comes last, and takes it.
        ranked = reversed(study.best_first(settings))
        by_cell = {
            (batches.index(r[0].settings[_BATCH]), queues.index(_queue(r))): r for r in ranked
        }
        for (row, column), runs in by_cell.items():
            text, is_dark = "missing", False
            if mean := study.mean(runs):
                grid[row, column] = value = 100 * mean.mean
                text = f"{value:.1f}" + "*" * costs.is_gradient_cached(runs[0].settings)
                text += "" if mean.deviation is None else f"\n± {100 * mean.deviation:.1f}"
                text += f"\n({mean.count} of {study.seeds})" * (mean.count < study.seeds)
                is_dark = value <= (low + high) / 2
            axes.text(column, row, text, ha="center", va="center", color="w" if is_dark else "k")
        image = axes.imshow(grid, origin="lower", aspect="auto", vmin=low, vmax=high)
        if queues[0] == _ERM:
            axes.axvline(0.5, color="w", lw=4)
        axes.set_xticks(range(len(queues)), [name.removeprefix("M = ") for name in queues])
        axes.set_yticks(range(len(batches)), batches)
        axes.set(xlabel="Memory size M", ylabel="True batch size", title=title)
    figure.colorbar(image, ax=panels, label=f"{study.metric_name} on the targets (%)")
    caption = "Mean ± standard deviation over seeds." if study.seeds > 1 else "One seed."
    caption += (
        f" The colours span every seed's score, and at least {_LEAST_SPAN} points. An asterisk "
        "marks gradient caching. Picking the best cell is an oracle."
    )
    yield figure, "memory against batch", caption


def pareto(study: Study) -> Drawn:
    if _BATCH not in study.fields and "train.chunk_size" not in study.fields:
        return
    everything, shown = study.settings(), _panels(study)
    points = [point for runs in everything if (point := _point(study, runs))]
    if len(set(points)) < 2:
        return
    front = costs.pareto_front(points)
    to_the_edge = [*front, (max(points)[0], front[-1][1])]
    colours = {size: drawing.colour(at) for at, size in enumerate(_batches(everything))}
    markers = {name: _MARKERS[at % len(_MARKERS)] for at, name in enumerate(_queues(everything))}

    figure, panels = drawing.panels(len(shown), 3, 7 if len(shown) == 1 else 4.9, 3.8)
    for axes, (title, settings) in zip(panels, shown.items(), strict=True):
        axes.step(*zip(*to_the_edge, strict=True), where="post", color="0.6", lw=1)
        for runs in settings:
            if (point := _point(study, runs)) and (mean := study.mean(runs)):
                colour = colours[runs[0].settings[_BATCH]]
                fill = "none" if costs.is_gradient_cached(runs[0].settings) else colour
                axes.plot(*point, markers[_queue(runs)], color=colour, mfc=fill, alpha=0.75)
                axes.errorbar(*point, yerr=100 * (mean.deviation or 0), color=colour, alpha=0.3)
        axes.set(xlabel="Memory for each device (MiB)", title=title)
        axes.set(ylabel=f"{study.metric_name} on the targets (%)")
        axes.sharex(panels[0])
        axes.sharey(panels[0])
    keys: dict[str, dict[str, Any]] = {
        **{f"batch {size}": {"color": colour, "lw": 6} for size, colour in colours.items()},
        **{name: {"marker": marker, "color": "0.3", "lw": 0} for name, marker in markers.items()},
        "Pareto front": {"color": "0.6", "lw": 1},
    }
    figure.legend([Line2D([], [], **key) for key in keys.values()], keys, loc="outside right upper")
    caption = "Colour gives the batch size, and shape the queue. "
    caption += "Bars are a standard deviation over seeds. " * (study.seeds > 1)
    caption += "Hollow points use gradient caching. The front is drawn on target scores: an oracle."
    yield figure, "score against memory", caption


def _point(study: Study, runs: Runs) -> tuple[float, float] | None:
    memory, mean = costs.peak_mebibytes(runs), study.mean(runs)
    return None if memory is None or mean is None else (memory, 100 * mean.mean)
