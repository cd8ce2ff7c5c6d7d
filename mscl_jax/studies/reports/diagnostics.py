"""A study's tables of what lies behind its scores: calibration, gradients and costs."""

import dataclasses

from mscl_jax.fitting.stopwatch import PARTS
from mscl_jax.studies.reports import costs
from mscl_jax.studies.reports.cells import Cell, Table, number_cell, score_cell, trimmed_table
from mscl_jax.studies.reports.estimates import Estimate
from mscl_jax.studies.reports.study import Runs, Study

_RATIO = "/gradient_ratio"
_NEGLIGIBLE = 0.01


def _calibration(study: Study) -> Table:
    errors = dataclasses.replace(study, metric="calibration_error")

    def cell(runs: Runs, domain: str) -> Cell:
        estimate = Estimate.of(errors.by_seed(runs, domain).values())
        return score_cell(estimate) if estimate else Cell()

    rows = [
        [Cell(study.label(runs, study.hyperparameters)), *(cell(runs, d) for d in study.domains)]
        for runs in study.selected()
    ]
    caption = (
        "Expected calibration error in percent: the mean gap between the model's confidence and "
        "its accuracy. Confidence is fitted on the sources, and need not hold on another domain."
    )
    return trimmed_table(f"{study.name}: calibration", caption, ["method", *study.domains], rows)


def ratio_cell(runs: Runs, objective: str) -> Cell:
    ratio = costs.typical(runs, objective + _RATIO)
    if ratio is None:
        return Cell()
    text = f"{ratio:.0f}" if ratio >= 10 else f"{ratio:.2g}"
    return Cell(text + " (negligible)" * (ratio < _NEGLIGIBLE), {"value": ratio})


def _gradients(study: Study) -> Table:
    logged = {name for record in study.records for row in record.log for name in row}
    objectives = sorted(name.removesuffix(_RATIO) for name in logged if name.endswith(_RATIO))
    rows = [
        [Cell(study.label(runs)), *(ratio_cell(runs, name) for name in objectives)]
        for runs in study.settings()
    ]
    caption = (
        "The norm of each weighted objective's gradient at the encoders' output, as a multiple of "
        f"cross-entropy's: the median over validations. Below {_NEGLIGIBLE} it is marked, since "
        "such a term hardly changes what the encoders learn."
    )
    rows = [row for row in rows if any(cell.text for cell in row[1:])]
    return trimmed_table(f"{study.name}: gradients", caption, ["method", *objectives], rows)


def _costs(study: Study) -> Table:
    logged = {
        "examples/s": ("examples_per_second", ".1f"),
        "contrasts": ("contrastive/contrast_size", ".0f"),
        "queue age": ("contrastive/queue_age", ".1f"),
        "queue drift": ("contrastive/queue_drift", ".3f"),
        "newest drift": ("contrastive/newest_drift", ".3f"),
    }
    rows = [
        [
            Cell(study.label(runs)),
            number_cell(costs.peak_mebibytes(runs), ",.0f")
            if any(r.results for r in runs)
            else Cell("missing"),
            Cell("yes" if costs.is_gradient_cached(runs[0].settings) else ""),
            *(number_cell(costs.mean_seconds(runs, part), ",.0f") for part in PARTS),
            *(number_cell(costs.typical(runs, name), form) for name, form in logged.values()),
        ]
        for runs in study.settings()
    ]
    caption = (
        "Memory is the compiler's figure for the largest step, for each device. Seconds are "
        "means for a run, and the rest are medians over the logs. Contrasts are for each anchor, "
        "age is in updates, and drift is a cosine distance."
    )
    header = ["method", "MiB", "gradient cached", *(f"{part}, s" for part in PARTS), *logged]
    return trimmed_table(f"{study.name}: costs", caption, header, rows)


def diagnostic_tables(study: Study) -> list[Table]:
    warnings = [_calibration(study), _gradients(study)]
    return [*(dataclasses.replace(table, is_printed=True) for table in warnings), _costs(study)]
