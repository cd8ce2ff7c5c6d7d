"""A study's tables."""

import statistics

from mscl_jax.adaptation.texts import UNLABELLED
from mscl_jax.experiments import costs
from mscl_jax.experiments.cells import (
    Cell,
    Table,
    gain_cell,
    number_cell,
    score_cell,
    share_cell,
    trimmed_table,
)
from mscl_jax.experiments.estimates import Estimate
from mscl_jax.experiments.published import Published, find_published
from mscl_jax.experiments.records import describe, group, varying
from mscl_jax.experiments.study import Runs, Study, is_plain_erm
from mscl_jax.methods import sees_target_text

METRIC_NAMES = {"accuracy": "Accuracy", "macro_f1": "Macro-F1", "positive_f1": "Positive-class F1"}


def _scores(study: Study, runs: Runs) -> list[Cell]:
    """For each domain, then their mean and the worst of them."""
    estimates = [Estimate.of(study.by_seed(runs, domain).values()) for domain in study.domains]
    planned = [study.planned_seeds(runs, domain) for domain in study.domains]
    cells = [score_cell(*pair) for pair in zip(estimates, planned, strict=True)]
    if len(cells) < 2:
        return cells
    worst = min(estimate.mean for estimate in estimates if estimate) if all(estimates) else None
    return [*cells, score_cell(study.mean(runs), max(planned)), share_cell(worst)]


def _published_row(study: Study, published: Published) -> list[Cell]:
    note = f" (differs in {', '.join(published.differences)})" if published.differences else ""
    figures = [published.scores.get(domain.lower()) for domain in study.domains]
    cells = [score_cell(Estimate(*figure, 0)) if figure else Cell() for figure in figures]
    cells = [Cell(cell.text, cell.numbers | {"n": None}) for cell in cells]
    if not any(figures):
        mean = statistics.fmean(mean for mean, _ in published.scores.values())
        note += f", {100 * mean:.1f} over its own {len(published.scores)} domains"
    elif len(figures) > 1 and all(figures):
        means = [figure[0] for figure in figures if figure]
        cells += [share_cell(statistics.fmean(means)), share_cell(min(means))]
    return [Cell(f"published: {published.source}{note}"), Cell(), *cells]


def _rows(study: Study, runs: Runs, among: list[Runs], is_selection: bool) -> list[list[Cell]]:
    fields = study.conditions if is_selection else study.fields
    label = study.label(runs, study.hyperparameters if is_selection else ())
    is_erm = is_plain_erm(runs[0].settings)
    gain = gain_cell(None if is_erm else study.gain_over_erm(runs, among, fields))
    row = [Cell(label), share_cell(study.validation(runs)), *_scores(study, runs), gain]
    published = find_published(study, runs) if len(group(runs, study.fields)) == 1 else None
    rows = [row, *([_published_row(study, published)] if published else [])]
    if start := study.source_only_start(runs):
        rows.append([Cell("its source-only start"), Cell(), *_scores(study, start)])
    return rows


def _header(study: Study) -> list[str]:
    summaries = ["mean", "worst"] if len(study.domains) > 1 else []
    return ["method", study.rule, *study.domains, *summaries, "gain over erm"]


def _results(study: Study) -> Table:
    selected = study.selected()
    rows = [row for runs in selected for row in _rows(study, runs, selected, is_selection=True)]
    for label, runs in study.baselines().items():
        validation = Cell() if study.left_out else share_cell(study.validation(runs))
        rows.append([Cell(label), validation, *_scores(study, runs)])

    part = "the test split of each target" if study.test_split_only else "all of each target"
    has_targets = any(record.settings["data.target"] for record in study.records)
    seeds = len({record.settings["seed"] for record in study.records} - {-1})
    caption = (
        f"{METRIC_NAMES[study.metric]} in percent on {part if has_targets else 'held-out rows'}: "
        f"mean ± standard deviation over {seeds} seed{'s' * (seeds > 1)}. Checkpoints and settings "
        "are chosen on source validation. The gain is paired by seed, with a 95% t-interval that "
        "covers the seeds and not the choice of domains or test rows."
    )
    if study.left_out:
        caption += " For settings, that is the mean over runs that each leave one source out."
    if any(sees_target_text(record.settings["method"]) for record in study.records):
        caption += (
            " Marked methods adapted to unlabelled target text: its training split, unless they "
            "name a file. Where the data has no splits, their test rows differ from other methods'."
        )
    planned = [*study.records, *study.left_out]
    if missing := sum(not record.results for record in planned):
        caption += f" {missing} of {len(planned)} runs are missing."
    versions = {p for r in study.records for p in r.data_hashes.items() if p[0] != UNLABELLED}
    if len(versions) > len(dict(versions)) and "data.include_title" not in study.fields:
        caption += " WARNING: the data changed between these runs."
    return trimmed_table(study.name, caption, _header(study), rows)


def _choices(study: Study) -> Table:
    rows = []
    for candidates, runs in zip(
        group(study.records, study.conditions), study.selected(), strict=True
    ):
        tuned = [
            f for f in varying([record.settings for record in candidates]) if f in study.fields
        ]
        for same in group(runs, ["data.target", "data.fold"]) if tuned else []:
            settings = same[0].settings
            split = settings["data.target"] or f"fold {settings['data.fold']}"
            choice = describe(settings, tuned) if any(r.results for r in same) else "missing"
            rows.append([Cell(study.label(same, study.hyperparameters)), Cell(split), Cell(choice)])
    caption = f"For each target, the setting with the best mean on that run's own {study.rule}."
    return trimmed_table(
        f"{study.name}: chosen settings", caption, ["method", "target", "setting"], rows
    )


def _every_setting(study: Study) -> Table:
    settings, rows = study.settings(), []
    ranked = study.best_first(settings)
    means = [study.mean(runs) for runs in ranked]
    for runs, mean in zip(ranked, means, strict=True):
        ours, *published = _rows(study, runs, settings, is_selection=False)
        rank = 1 + sum(other.mean > mean.mean for other in means if other) if mean else None
        rows += [[*ours, number_cell(rank, "d")], *published]
    caption = (
        f"In the order of {study.rule}, averaged over the targets; the choices above use each "
        "target's own. The oracle rank is by target score, and must not be used to choose."
    )
    return trimmed_table(
        f"{study.name}: every setting", caption, [*_header(study), "oracle rank"], rows
    )


def _left_out_scores(study: Study) -> Table:
    ranked = study.best_first(study.settings())
    scores = [study.by_left_out_source(runs) for runs in ranked]
    sources = list(dict.fromkeys(name for by_source in scores for name in by_source))
    rows = [
        [
            Cell(study.label(runs)),
            share_cell(study.validation(runs)),
            *(score_cell(by_source.get(name)) for name in sources),
        ]
        for runs, by_source in zip(ranked, scores, strict=True)
    ]
    caption = (
        f"{METRIC_NAMES[study.metric]} in percent on a source that the run did not train on, but "
        "chose its checkpoint by. No run trained on all sources, so no target is shown."
    )
    return trimmed_table(study.name, caption, ["method", study.rule, *sources], rows)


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
            *(number_cell(costs.typical(runs, name), form) for name, form in logged.values()),
        ]
        for runs in study.settings()
    ]
    caption = (
        "Memory is the compiler's figure for the largest step, for each device; the rest are "
        "medians over the logs. Contrasts are for each anchor, age is in updates, and drift is a "
        "cosine distance."
    )
    header = ["method", "MiB", "gradient cached", *logged]
    return trimmed_table(f"{study.name}: costs", caption, header, rows)


def make_tables(study: Study) -> list[Table]:
    if study.only_chooses:
        return [_left_out_scores(study)]
    choices = _choices(study)
    tuning = [choices, _every_setting(study)] if choices.rows else []
    return [table for table in [_results(study), *tuning, _costs(study)] if table.rows]
