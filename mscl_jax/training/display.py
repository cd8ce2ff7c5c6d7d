"""What a run shows in the terminal: a summary of the data, a progress bar and scores."""

import contextlib
import datetime
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from rich import box, progress
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

_SPEED_WINDOW_SECONDS = 600
_MOST_LABELS_SHOWN = 6
_SCORES = {
    "accuracy": "accuracy",
    "macro_f1": "macro-F1",
    "positive_f1": "positive F1",
    "calibration_error": "ECE",
}


@contextlib.contextmanager
def progress_bar(
    start: int, total: int, is_shown: bool
) -> Iterator[Callable[[int, dict[str, float]], None]]:
    """Yields a function to call with each finished step and what was logged for it, if anything."""
    console = Console(stderr=True, highlight=False, soft_wrap=True, quiet=not is_shown)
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


def _headings(scores: dict[str, Any]) -> dict[str, str]:
    label = scores.get("positive_label")  # The first release did not store it.
    return _SCORES | ({"positive_f1": f"F1 of {label}"} if label else {})


def _cells(scores: dict[str, Any], names: Iterable[str]) -> list[str]:
    return [str(scores["n"]), *("-" if scores[n] is None else f"{scores[n]:.1%}" for n in names)]


def print_summary(summary: dict[str, Any]) -> None:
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


def print_scores(scores: dict[str, Any]) -> None:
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


def print_results(results: dict[str, Any], title: str = "") -> None:
    title = title or f"Step {results['selected_step']}, selected on validation"
    title += " (saw target text)" if results.get("saw_target_text") else ""
    headings = _headings(results["validation"]).values()
    table = _table(["domain", "part"], ["n", *headings], Text(title))

    def add(domain: str, part: str, scores: dict[str, Any]) -> None:
        table.add_row(Text(domain), part, *_cells(scores, _SCORES))

    for domain, scores in results["validation"]["domains"].items():
        add(domain, "validation", scores)
    for domain, scores in results["source_test"].items():
        add(domain, "source test", scores)
    table.add_section()
    for domain, scores in results["targets"].items():
        add(domain, "target, all", scores)
        if scores["test_split"]:
            add(domain, "target, test", scores["test_split"])
        if start := results.get("source_only", {}).get("targets", {}).get(domain):
            add(domain, "before adapting, all", start)
            if start["test_split"]:
                add(domain, "before adapting, test", start["test_split"])
        if "domain_choices" in scores:
            add(domain, "target, oracle", scores["domain_choices"]["oracle"])
    Console().print(table)
