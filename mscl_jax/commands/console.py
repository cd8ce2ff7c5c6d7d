"""What a run shows in the terminal: a summary of the data, a progress bar and scores."""

import collections
import contextlib
import datetime
import logging
from collections.abc import Callable, Iterable, Iterator
from typing import Any, cast

from rich import box, progress
from rich.cells import cell_len
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from mscl_jax.core.errors import listed
from mscl_jax.core.storage import Location
from mscl_jax.data.summary import Summary, describe_seen
from mscl_jax.fitting.results import Results
from mscl_jax.fitting.setup import Observer, Report
from mscl_jax.networks.tasks.base import Scores, metric_of

_SPEED_WINDOW_SECONDS = 600
_MOST_LABELS_SHOWN, _MOST_DOMAINS_SHOWN, _MOST_CONFLICTS_SHOWN = 6, 30, 3
_PARTS = {"train": "train", "validation": "validation", "source_test": "test", "target": "target"}
_COLUMN_GAP, _LONGEST_LABEL_HEADING, _LEAST_DOMAIN_WIDTH = 2, 12, 15
_SCORES = {
    "accuracy": "accuracy",
    "macro_f1": "macro-F1",
    "positive_f1": "positive F1",
    "calibration_error": "ECE",
}


class ConsoleObserver(Observer):
    """Is silent, like the log, on all but one of several hosts or workers."""

    def __init__(self) -> None:
        self.row_display = _row_bar

    def describe(self, summary: Summary) -> None:
        if _is_shown():
            _print_summary(summary)

    def progress(self, start: int, total: int) -> Any:
        return _progress_bar(start, total)


def _is_shown() -> bool:
    return logging.getLogger("mscl_jax").isEnabledFor(logging.INFO)


@contextlib.contextmanager
def _row_bar(action: str, total: int | None) -> Iterator[Callable[[int], None]]:
    console = Console(stderr=True, highlight=False, quiet=not _is_shown())
    if not console.is_terminal:
        console.print(f"{action}{f' {total:,}' if total else ''} rows.")
        yield lambda _: None
        return
    columns = action, progress.BarColumn(), progress.MofNCompleteColumn(), "rows"
    with progress.Progress(*columns, console=console, transient=True) as bar:
        task = bar.add_task(action, total=total)
        yield lambda count: bar.update(task, completed=count)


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
            metric = "micro_f1" if "validation/micro_f1" in logged else "accuracy"
            status += (
                f"  validation {metric.replace('_f1', '-F1')} {logged[f'validation/{metric}']:.1%}"
            )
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


def _widths(rows: list[list[str]]) -> list[int]:
    return [max(map(cell_len, column)) + _COLUMN_GAP for column in zip(*rows, strict=True)]


def table_of(names: list[str], numbers: list[str], rows: list[list[str]], width: int) -> Table:
    """With one line for each row: its first cell, a domain, gives way to the rest."""
    left = [Column(name, overflow="fold") for name in names]
    right = [Column(Text(name), justify="right", overflow="fold") for name in numbers]
    table = Table(*left, *right, box=box.SIMPLE_HEAD, pad_edge=False, padding=(0, 1, 0, 0))
    room = width - sum(_widths([[*names, *numbers], *rows])[1:]) - _COLUMN_GAP
    for domain, *cells in rows:
        table.add_row(Text(_shortened(domain, room)), *map(Text, cells))
    return table


def _shortened(name: str, room: int) -> str:
    """In the middle, since long names often differ only at one end."""
    room = max(room, _LEAST_DOMAIN_WIDTH)
    half = (room - 1) // 2
    return name if len(name) <= room else f"{name[:half]}…{name[-half:]}"


def headings_of(scores: Scores) -> dict[str, str]:
    label = scores.get("positive_label")  # The first release did not store it.
    fits = label and len(label) <= _LONGEST_LABEL_HEADING
    headings = _SCORES
    if "micro_f1" in scores:
        headings = {"micro_f1": "micro-F1"} | _SCORES | {"accuracy": "all right"}
        headings = {k: v for k, v in headings.items() if label or k != "positive_f1"}
    return headings | ({"positive_f1": f"F1 of {label}"} if fits else {})


def cells_of(scores: Scores, names: Iterable[str]) -> list[str]:
    values = [metric_of(scores, name) for name in names]
    return [str(scores["n"]), *("-" if value is None else f"{value:.1%}" for value in values)]


def largest_of(sizes: dict[str, Any]) -> list[str]:
    """As many domains as a screen holds, in their own order."""
    shown = set(sorted(sizes, key=sizes.__getitem__, reverse=True)[:_MOST_DOMAINS_SHOWN])
    return [name for name in sizes if name in shown]


def _label_counts(counts: dict[str, int]) -> str:
    labels = [f"{name} {count}" for name, count in collections.Counter(counts).most_common()]
    if len(labels) > _MOST_LABELS_SHOWN:
        labels = [f"{len(labels)} in all", labels[0], "…", labels[-1]]
    return ", ".join(labels)


def _print_summary(summary: Summary) -> None:
    console, domains = Console(stderr=True, highlight=False, markup=False), summary["domains"]
    sizes = {n: ("target" in e["parts"], sum(e["parts"].values())) for n, e in domains.items()}
    shown = largest_of(sizes)
    console.print(_domain_table({name: domains[name] for name in shown}, console.width))
    labels: collections.Counter[str] = collections.Counter()
    for entry in domains.values():
        labels.update(entry["labels"])
    if len(shown) < len(domains):
        console.print(f"And {len(domains) - len(shown)} more domains: see data_summary.json.")
    console.print(
        f"{sum(size for _, size in sizes.values())} texts. Labels: {_label_counts(labels)}."
    )
    _print_duplicates(summary, console)


def _domain_table(domains: dict[str, Any], width: int) -> Table:
    """One line for each domain. Where its labels' counts do not fit, their number stands."""
    entries = domains.values()
    numbers = {
        heading: [str(entry["parts"].get(part, "")) for entry in entries]
        for part, heading in _PARTS.items()
        if any(part in entry["parts"] for entry in entries)
    } | {"too long": [f"{entry['truncated']:.0%}" for entry in entries]}

    def rows(labels: list[str]) -> list[list[str]]:
        return list(map(list, zip(domains, labels, *numbers.values(), strict=True)))

    names, shown = ["domain", "labels"], rows([_label_counts(e["labels"]) for e in entries])
    if sum(_widths([[*names, *numbers], *shown])) > width:
        shown = rows([str(len(entry["labels"])) for entry in entries])
    return table_of(names, list(numbers), shown, width)


def _print_duplicates(summary: Summary, console: Console) -> None:
    counts = summary["duplicates"]
    if not counts["all"]:
        return
    console.print(
        "{all} texts repeat an earlier one: {across_splits} across splits, {across_domains} "
        "across domains and {with_another_label} with another label.".format(**counts)
    )
    for conflict in summary["conflicts"][:_MOST_CONFLICTS_SHOWN]:
        console.print(f"  {conflict['text']!r}", soft_wrap=True)
        for label, place in zip(conflict["labels"], conflict["places"], strict=True):
            console.print(f"    is {label!r} at {place}", soft_wrap=True)
    if counts["with_another_label"]:
        console.print(
            "A model cannot get both labels right. Correct or remove those rows, which "
            "data_summary.json lists under conflicts; merge labels that mean the same with "
            "data.label_map; or, if a text can have several, list them and set data.multi_label."
        )
    if counts["across_splits"]:
        console.print("A held-out copy of a text that the model learns from enters no score.")


def print_results(results: Results, title: str = "") -> None:
    if not results["validation"]["n"]:
        return print("The data has no labels, so nothing was scored. mscl evaluate scores a model.")
    step = results["selected_step"]
    title = title or (f"Step {step}, selected on validation" if step else "Fitted without steps")
    title += " (saw target text)" if results.get("saw_target_text") else ""
    validation = results["validation"]
    rows: list[list[str]] = []

    def add(domain: str, part: str, scores: Scores) -> None:
        rows.append([domain, part, *cells_of(scores, headings_of(validation))])

    def largest(domains: dict[str, Any]) -> dict[str, Any]:
        sizes = {name: scores["n"] for name, scores in domains.items()}
        return {name: domains[name] for name in largest_of(sizes)}

    for domain, part in largest(validation["domains"]).items():
        add(domain, "validation", part)
        if "previous" in results:
            add(domain, "  the old model", results["previous"]["validation"]["domains"][domain])
    if len(validation["domains"]) > _MOST_DOMAINS_SHOWN:
        add("overall", "validation", validation)
    for domain, scores in largest(results["source_test"]).items():
        add(domain, "source test", scores)
    source_rows = len(rows)
    for domain, scores in largest(results["targets"]).items():
        is_seen = domain in results.get("seen_domains", [])
        add(domain, "target, not unseen" if is_seen else "target", scores)
        if "previous" in results:
            add(domain, "  the old model", results["previous"]["targets"][domain])
        # An adapted model has read the other rows. results.json has every target's test rows.
        if scores["test_split"] and "source_only" in results:
            add(domain, "target, test rows", scores["test_split"])
        if "source_only" in results:
            start = results["source_only"]["targets"][domain]
            add(domain, "before adapting", start)
            if start["test_split"]:
                add(domain, "before adapting, test", start["test_split"])
        if "domain_choices" in scores:
            add(domain, "best part, in hindsight", cast(Scores, scores["domain_choices"]["oracle"]))
    console, headings = Console(), ["n", *headings_of(validation).values()]
    table = table_of(["domain", "part"], headings, rows, console.width)
    table.title, table.rows[source_rows - 1].end_section = Text(title), True
    console.print(table)
    parts: list[Any] = [validation["domains"], results["source_test"], results["targets"]]
    if any(len(domains) > _MOST_DOMAINS_SHOWN for domains in parts):
        console.print("These are the largest domains. results.json has them all.")
    for line in describe_seen(results.get("seen_texts", {})):
        console.print(line, markup=False, highlight=False)
    if names := results.get("seen_domains"):
        line = f"It learned from a model that trained on {listed(names)}, so scores there flatter."
        console.print(line, markup=False, highlight=False)


def print_documents(tables_markdown: str, stem: Location) -> None:
    print(f"{tables_markdown}\nWrote {stem}.html, .md, .tex and .csv, and the figures.")
