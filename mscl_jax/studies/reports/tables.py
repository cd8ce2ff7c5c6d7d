"""A study's tables."""

import dataclasses
import statistics

from mscl_jax.config.methods import adapts
from mscl_jax.config.root import fields_marked
from mscl_jax.core.roles import Trait
from mscl_jax.studies.reports.cells import (
    Cell,
    Table,
    gain_cell,
    interval_cell,
    number_cell,
    score_cell,
    share_cell,
    trimmed_table,
)
from mscl_jax.studies.reports.diagnostics import diagnostic_tables
from mscl_jax.studies.reports.estimates import Estimate
from mscl_jax.studies.reports.memory_answer import answer_tables
from mscl_jax.studies.reports.published import Published, find_published
from mscl_jax.studies.reports.study import Runs, Study
from mscl_jax.studies.sweeps.records import describe, group, saw_target_text, varying

_GAINS = ["gain over erm", "gain, over domains", "pair also differs in"]


def _scores(study: Study, runs: Runs) -> list[Cell]:
    """For each domain, then their mean and the worst of them."""
    estimates = [Estimate.of(study.by_seed(runs, domain).values()) for domain in study.domains]
    planned = [study.planned_seeds(runs, domain) for domain in study.domains]
    cells = [score_cell(*pair) for pair in zip(estimates, planned, strict=True)]
    if len(cells) < 2:
        return cells
    worst = min(estimate.mean for estimate in estimates if estimate) if all(estimates) else None
    return [
        *cells,
        score_cell(study.mean(runs), max(planned)),
        share_cell(worst),
        interval_cell(study.mean_over_domains(runs)),
    ]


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
    base = [] if study.is_plain_erm(runs) else study.erm_for(runs, among, fields)
    row = [
        Cell(label),
        share_cell(study.validation(runs)),
        *_scores(study, runs),
        gain_cell(study.gain_over_seeds(runs, base)),
        gain_cell(study.gain_over_domains(runs, base)),
        Cell("; ".join(study.differences(runs, base))),
    ]
    published = find_published(study, runs) if len(group(runs, study.fields)) == 1 else None
    rows = [row, *([_published_row(study, published)] if published else [])]
    if start := study.source_only_start(runs):
        rows.append([Cell("its source-only start"), Cell(), *_scores(study, start)])
    return rows


def _header(study: Study) -> list[str]:
    summaries = ["mean", "worst", "mean, over domains"] if len(study.domains) > 1 else []
    return ["method", study.rule, *study.domains, *summaries, *_GAINS]


def _results(study: Study) -> Table:
    selected = study.selected()
    rows = [row for runs in selected for row in _rows(study, runs, selected, is_selection=True)]
    for label, runs in study.baselines().items():
        validation = Cell() if study.left_out else share_cell(study.validation(runs))
        rows.append([Cell(label), validation, *_scores(study, runs)])

    return trimmed_table(study.name, _caption(study), _header(study), rows)


def _caption(study: Study) -> str:
    settings = [record.settings for record in study.records]
    is_test_split = study.test_split_only or all(s["data.test_split_only"] for s in settings)
    part = "the test split of each target" if is_test_split else "all of each target"
    part = part if any(s["data.target"] for s in settings) else "held-out rows"
    spread = f"mean ± standard deviation over {study.seeds} seeds"
    caption = (
        f"{study.metric_name} in percent on {part}: "
        f"{spread if study.seeds > 1 else 'one seed, so its luck is unknown'}. "
        "Checkpoints and settings are chosen on source validation."
    )
    if study.left_out:
        caption += " For settings, that is the mean over runs that each leave one source out."
    if study.seeds > 1:
        caption += " The gain over erm is paired by seed, with a 95% t-interval over the seeds."
    if len(study.domains) > 1:
        caption += (
            " An interval over domains is a 95% t-interval that counts each domain once: it asks "
            "about the average of further domains like these."
        )
    if any(adapts(s["method"]) for s in settings):
        caption += (
            " Marked methods adapted to unlabelled target text: its training split, unless they "
            "name a file. Where the data has no splits, their test rows differ from other methods'."
        )
    if any(saw_target_text(s) and not adapts(s["method"]) for s in settings):
        caption += " A marked cond model read all of a target's texts to pick its private encoder."
    finished = [record.results for record in study.records if record.results]
    if seen := sorted({name for results in finished for name in results.get("seen_domains", [])}):
        caption += f" Some runs learned from a model that trained on {', '.join(seen)}."
    planned = [*study.records, *study.left_out]
    if missing := sum(not record.results for record in planned):
        caption += f" {missing} of {len(planned)} runs are missing."
    if study.version:
        caption += (
            " WARNING: the data, or an encoder's files, changed between this folder's runs. Each "
            "version has its own tables."
        )
    return caption


def _choices(study: Study) -> Table:
    rows = []
    for candidates, runs in zip(
        group(study.records, study.conditions), study.selected(), strict=True
    ):
        tuned = [
            f for f in varying([record.settings for record in candidates]) if f in study.fields
        ]
        for same in group(runs, fields_marked(Trait.SPLIT)) if tuned else []:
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
        f"{study.metric_name} in percent on a source that the run did not train on, but "
        "chose its checkpoint by. No run trained on all sources, so no target is shown."
    )
    return trimmed_table(study.name, caption, ["method", study.rule, *sources], rows)


def make_tables(study: Study) -> list[Table]:
    if study.only_chooses:
        return [dataclasses.replace(_left_out_scores(study), is_printed=True)]
    choices = _choices(study)
    tuning = [choices, _every_setting(study)] if choices.rows else []
    tables = [
        *answer_tables(study),
        dataclasses.replace(_results(study), is_printed=True),
        *tuning,
        *diagnostic_tables(study),
    ]
    return [table for table in tables if len(table.header) > 1]
