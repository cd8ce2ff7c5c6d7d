"""A study's figures. Each is drawn only if the runs vary what it shows."""

import textwrap
from typing import Any

import matplotlib
import numpy as np

from mscl_jax.config.root import fields_marked
from mscl_jax.core.roles import Role
from mscl_jax.studies.reports import drawing
from mscl_jax.studies.reports.drawing import Drawn
from mscl_jax.studies.reports.formats import Picture
from mscl_jax.studies.reports.memory_answer import BATCH, GRID, in_words, memory_of
from mscl_jax.studies.reports.memory_figures import against_costs, heat_maps
from mscl_jax.studies.reports.study import Study
from mscl_jax.studies.sweeps.records import RunRecord, group

_TEMPERATURE = "scl.temperature"
_MOST_CURVES = 10


def _temperature(study: Study) -> Drawn:
    arms = [arm for arm in study.arms([_TEMPERATURE]) if len(group(arm, [_TEMPERATURE])) > 1]
    if not any(record.results for arm in arms for record in arm):
        return
    figure, (axes,) = drawing.panels(1, 1, 8, 3.8)
    for index, arm in enumerate(arms):
        points = []
        for runs in group(arm, [_TEMPERATURE]):
            mean = study.mean(runs)
            scores = [mean and mean.mean, mean and (mean.margin or 0), study.validation(runs)]
            points.append([runs[0].settings[_TEMPERATURE], *(100 * np.array(scores, float))])
        tau, target, margin, validation = np.array(sorted(points)).T
        colour, label = drawing.colour(index), textwrap.fill(study.label(arm, (_TEMPERATURE,)), 36)
        axes.plot(tau, target, "o-", color=colour, label=label)
        axes.fill_between(tau, target - margin, target + margin, color=colour, alpha=0.15, lw=0)
        axes.plot(tau, validation, "--", color=colour)
    axes.set(xlabel="Temperature", ylabel=f"{study.metric_name} (%)")
    drawing.legend(axes)
    band = ", with a 95% interval over seeds" * (study.seeds > 1)
    caption = f"Solid: the targets{band}. Dashed: {study.rule}."
    yield figure, "temperature", caption


def _draw_curve(axes: Any, runs: list[RunRecord], name: str, scale: float, **style: Any) -> None:
    """Against the share of the run that is done, since runs differ in their steps."""
    by_seed = [
        [
            np.array(
                [
                    (row["step"] / run.results["total_steps"], row[name])
                    for row in run.log
                    if name in row
                ]
            ).T
            for run in same
            if run.results and run.logged(name)
        ]
        for same in group(runs, fields_marked(Role.REPLICATE))
    ]
    if not (by_seed := [curves for curves in by_seed if curves]):
        return
    shares = max((curve[0] for curves in by_seed for curve in curves), key=len)
    seeds = scale * np.array(
        [np.mean([np.interp(shares, *c) for c in cs], axis=0) for cs in by_seed]
    )
    axes.plot(shares, seeds.mean(axis=0), **style)
    axes.fill_between(shares, seeds.min(0), seeds.max(0), color=style["color"], alpha=0.15, lw=0)


def _legend_words(study: Study, runs: list[RunRecord]) -> str:
    if BATCH not in study.fields:
        return study.label(runs, study.hyperparameters)
    told = {*GRID, *study.hyperparameters}
    is_told = memory_of(runs) is None or "+" not in runs[0].settings["method"]
    rest = study.label(runs, told | ({"method"} if is_told else set()))
    return ", ".join(filter(None, [in_words(runs), rest]))


def _learning_curves(study: Study) -> Drawn:
    selected = [runs for runs in study.selected() if any(record.log for record in runs)]
    caption = "Means over the targets and seeds, at the chosen settings."
    caption += " A band spans the seeds." * (study.seeds > 1)
    if len(selected) > _MOST_CURVES:
        selected = study.best_first(selected)[:_MOST_CURVES]
        caption += f" These are the {_MOST_CURVES} best on {study.rule}."
    if not selected:
        return
    figure, (loss, validation) = drawing.panels(2, 2, 5.5, 3.4 + 0.1 * len(selected))
    for index, runs in enumerate(selected):
        colour = drawing.colour(index)
        label, metric = textwrap.fill(_legend_words(study, runs), 90), f"validation/{study.metric}"
        _draw_curve(loss, runs, "loss/cross_entropy", 1, color=colour, lw=1)
        _draw_curve(validation, runs, metric, 100, color=colour, marker="o", ms=3, label=label)
    loss.set(xlabel="Share of the run", ylabel="Training cross-entropy")
    name = study.metric_name
    validation.set(xlabel="Share of the run", ylabel=f"{name} on source validation (%)")
    drawing.legend(validation, is_below=True)
    yield figure, "learning curves", caption


def make_figures(study: Study, prefix: str) -> list[Picture]:
    with matplotlib.rc_context(drawing.STYLE):
        return [
            drawing.picture(
                figure, prefix + name.replace(" ", "_"), f"{study.name}: {name}", caption
            )
            for draw in [heat_maps, against_costs, _temperature, _learning_curves]
            for figure, name, caption in draw(study)
        ]
