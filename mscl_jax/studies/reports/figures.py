"""A study's figures. Each is drawn only if the runs vary what it shows."""

import textwrap

import matplotlib
import numpy as np

from mscl_jax.studies.reports import drawing
from mscl_jax.studies.reports.drawing import Drawn
from mscl_jax.studies.reports.formats import Picture
from mscl_jax.studies.reports.memory_figures import heat_map, pareto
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


def _mean_curve(runs: list[RunRecord], name: str) -> tuple[np.ndarray, np.ndarray]:
    """Against the share of the run that is done, since runs differ in their steps."""
    curves = []
    for record in runs:
        rows = [(row["step"], row[name]) for row in record.log if name in row]
        if rows and record.results:
            steps, values = np.array(rows).T
            curves.append((steps / record.results["total_steps"], values))
    shares = max((shares for shares, _ in curves), key=len, default=np.zeros(0))
    return shares, np.mean([np.interp(shares, *curve) for curve in curves] or [shares], axis=0)


def _learning_curves(study: Study) -> Drawn:
    selected = [runs for runs in study.selected() if any(record.log for record in runs)]
    caption = "Means over the targets and seeds, at the chosen settings."
    if len(selected) > _MOST_CURVES:
        selected = study.best_first(selected)[:_MOST_CURVES]
        caption += f" These are the {_MOST_CURVES} best on {study.rule}."
    if not selected:
        return
    figure, (loss, validation) = drawing.panels(2, 2, 5.5, 3.4 + 0.1 * len(selected))
    for index, runs in enumerate(selected):
        colour = drawing.colour(index)
        label = textwrap.fill(study.label(runs, study.hyperparameters), 90)
        loss.plot(*_mean_curve(runs, "loss/cross_entropy"), color=colour, lw=1)
        shares, scores = _mean_curve(runs, f"validation/{study.metric}")
        validation.plot(shares, 100 * scores, "o-", color=colour, markersize=3, label=label)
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
            for draw in [heat_map, pareto, _temperature, _learning_curves]
            for figure, name, caption in draw(study)
        ]
