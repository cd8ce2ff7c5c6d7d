"""What a run shows in the terminal: a summary of the data, a progress bar and scores."""

import contextlib
import datetime
import logging
from collections.abc import Iterable, Iterator
from typing import Any, cast

from rich import box, progress
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from mscl_jax.data.summary import Summary
from mscl_jax.inference.evaluation import OverallScores
from mscl_jax.runs.results import Results
from mscl_jax.runtime.storage import Location
from mscl_jax.tasks.base import Scores, metric_of
from mscl_jax.training.setup import Observer, Report

_SPEED_WINDOW_SECONDS = 600
_MOST_LABELS_SHOWN = 6
_SCORES = {
    "accuracy": "accuracy",
    "macro_f1": "macro-F1",
    "positive_f1": "positive F1",
    "calibration_error": "ECE",
}


class ConsoleObserver(Observer):
    """Is silent, like the log, on all but one of several hosts or workers."""

    def describe(self, summary: Summary) -> None:
        if _is_shown():
            _print_summary(summary)

    def progress(self, start: int, total: int) -> Any:
        return _progress_bar(start, total)


def _is_shown() -> bool:
    return logging.getLogger("mscl_jax").isEnabledFor(logging.INFO)


@contextlib.contextmanager
def _progress_bar(start: int, total: int) -> Iterator[Report]:
    console = Console(stderr=True, highlight=False, soft_wrap=True, quiet=not _is_shown())
    bar = progress.Progress(
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(),
        progress.TextColumn("left  {task.description}"),
        console=console,
        speed_estimate_period=_SPEED_WINDOW_SECONDS,
        transient=True,
    )
    task = bar.add_task("compiling", completed=start, total=total)

    def report(step: int, logged: dict[str, float]) -> None:
        bar.update(task, completed=step)
        if not logged:
            return
        loss = f"loss {logged['loss']:.4f}" if "loss" in logged else "overflow"
        status = f"{loss}  {logged['examples_per_second']:.1f} examples/s"
        bar.update(task, description=status)
        if "validation/accuracy" in logged:
            status += f"  validation accuracy {logged['validation/accuracy']:.1%}"
            for name, ratio in logged.items():
                if name.endswith("/gradient_ratio"):
                    status += f"  {name} {ratio:.2g}"
        elif console.is_terminal:
            return
        seconds = bar.tasks[0].time_remaining
        left = "" if seconds is None else f"  {datetime.timedelta(seconds=seconds)} left"
        console.print(f"step {step}/{total}  {status}{left}", markup=False)

    with bar:
        yield report


def _table(names: list[str], numbers: list[str], title: Text | None = None) -> Table:
    left = [Column(name, overflow="fold") for name in names]
    right = [Column(Text(name), justify="right", overflow="fold") for name in numbers]
    return Table(*left, *right, title=title, box=box.SIMPLE_HEAD, pad_edge=False)


def _headings(scores: Scores) -> dict[str, str]:
    label = scores.get("positive_label")  # The first release did not store it.
    return _SCORES | ({"positive_f1": f"F1 of {label}"} if label else {})


def _cells(scores: Scores, names: Iterable[str]) -> list[str]:
    values = [metric_of(scores, name) for name in names]
    return [str(scores["n"]), *("-" if value is None else f"{value:.1%}" for value in values)]


def _print_summary(summary: Summary) -> None:
    table = _table(["domain", "texts", "labels"], ["cut"])
    for domain, entry in summary["domains"].items():
        labels = [f"{name} {count}" for name, count in entry["labels"].most_common()]
        if len(labels) > _MOST_LABELS_SHOWN:
            labels = [f"{len(labels)} in all", labels[0], "…", labels[-1]]
        parts = ", ".join(f"{name} {count}" for name, count in entry["parts"].items())
        table.add_row(Text(domain), parts, Text(", ".join(labels)), f"{entry['truncated']:.0%}")
    console = Console(stderr=True, highlight=False)
    console.print(table)
    if summary["duplicates"]["all"]:
        console.print(
            "{all} texts repeat an earlier one: {across_splits} across splits, {across_domains} "
            "across domains and {with_another_label} with another label.".format(
                **summary["duplicates"]
            )
        )


def print_scores(scores: OverallScores) -> None:
    shown = _headings(scores) | (
        {"coverage": "covered", "covered_accuracy": "their accuracy"}
        if "coverage" in scores
        else {}
    )
    table = _table(["domain"], ["n", *shown.values()])
    for domain, own in scores["domains"].items() if len(scores["domains"]) > 1 else []:
        table.add_row(Text(domain), *_cells(own, shown))
    table.add_row("overall", *_cells(scores, shown))
    Console().print(table)


def print_results(results: Results, title: str = "") -> None:
    title = title or f"Step {results['selected_step']}, selected on validation"
    title += " (saw target text)" if results.get("saw_target_text") else ""
    headings = _headings(results["validation"]).values()
    table = _table(["domain", "part"], ["n", *headings], Text(title))

    def add(domain: str, part: str, scores: Scores) -> None:
        table.add_row(Text(domain), part, *_cells(scores, _SCORES))

    for domain, own in results["validation"]["domains"].items():
        add(domain, "validation", own)
    for domain, scores in results["source_test"].items():
        add(domain, "source test", scores)
    table.add_section()
    for domain, scores in results["targets"].items():
        add(domain, "target, all", scores)
        if scores["test_split"]:
            add(domain, "target, test", scores["test_split"])
        if "source_only" in results:
            start = results["source_only"]["targets"][domain]
            add(domain, "before adapting, all", start)
            if start["test_split"]:
                add(domain, "before adapting, test", start["test_split"])
        if "domain_choices" in scores:
            add(domain, "target, oracle", cast(Scores, scores["domain_choices"]["oracle"]))
    Console().print(table)


def print_documents(tables_markdown: str, stem: Location) -> None:
    print(f"{tables_markdown}\nWrote {stem}.html, .md, .tex and .csv, and the figures.")
