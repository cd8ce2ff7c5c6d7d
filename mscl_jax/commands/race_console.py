"""What a race shows in the terminal."""

import collections
import contextlib
import datetime
import statistics
from collections.abc import Iterator

from huggingface_hub import utils as hub_utils
from rich.console import Console
from rich.live import Live
from rich.text import Text

from mscl_jax.core.errors import listed
from mscl_jax.fitting.setup import Report
from mscl_jax.models.cards import METRIC_WORDS, Grouping
from mscl_jax.networks.tasks.base import metric_of
from mscl_jax.racing.clock import Clock
from mscl_jax.racing.entries import Entry, Standing
from mscl_jax.racing.folds import Sources
from mscl_jax.racing.running import RaceObserver
from mscl_jax.racing.verdict import RaceResults
from mscl_jax.studies.sweeps.baselines import BASELINE

_MOST_NAMED = 8
_UNITS = {Grouping.DOMAINS: "domain", Grouping.CLUSTERS: "topic", Grouping.RANDOM: "chance"}


def _clock_time(seconds: float) -> str:
    return str(datetime.timedelta(seconds=round(seconds))).removeprefix("0:")


class RaceConsole(RaceObserver):
    """A line for each trial. A terminal also shows the time and the work in hand."""

    def __init__(self) -> None:
        self._console = Console(stderr=True, highlight=False, markup=False, emoji=False)
        self._stage, self._steps = "", ""
        self._stack = contextlib.ExitStack()

    def begin(self, sources: Sources, clock: Clock, metric: str) -> None:
        self._clock, task = clock, sources.task
        domains = listed(task.domains, _MOST_NAMED) if task.domains[1:] else "one domain"
        self._console.print(
            f"{len(sources.rows)} source texts from {domains}, with the labels "
            f"{listed(task.labels, _MOST_NAMED)}.\nThey are divided by {_UNITS[sources.grouping]} "
            f"into {sources.fold_count} parts. Each candidate model trains without one part at a "
            f"time, and is scored on it by {METRIC_WORDS[metric]}. The better ones come "
            "again with more rows.\n\n time   score   rows  candidate"
        )
        if self._console.is_terminal:
            # Under a live line, every redraw of a download's bar would stay on the screen.
            if not hub_utils.are_progress_bars_disabled():
                hub_utils.disable_progress_bars()
                self._stack.callback(hub_utils.enable_progress_bars)
            self._stack.enter_context(
                Live(
                    console=self._console,
                    get_renderable=self._status,
                    transient=True,
                    refresh_per_second=1,
                )
            )

    def _status(self) -> Text:
        times = " of ".join(map(_clock_time, [self._clock.elapsed, self._clock.budget]))
        return Text(f"{times}  {self._stage}{self._steps}", no_wrap=True, overflow="ellipsis")

    def announce(self, stage: str) -> None:
        self._stage, self._steps = stage, ""

    @contextlib.contextmanager
    def progress(self, start: int, total: int) -> Iterator[Report]:
        yield lambda step, _: setattr(self, "_steps", f", step {step} of {total}")

    def note(self, entry: Entry) -> None:
        start = f"{_clock_time(self._clock.elapsed):>5}"
        if entry.status == Standing.FINISHED:
            self._console.print(f"{start} {entry.score:7.1%} {entry.rows:6}  {entry.name}")
        elif entry.status == Standing.DROPPED:
            self._console.print(f"{start} {'dropped':<14}  {entry.name}", style="dim")
        elif not entry.candidate.is_built_in:
            self._console.print(f"{start} {entry.status:<14}  {entry.name}: {entry.reason}")

    def close(self) -> None:
        self._stack.close()


def print_verdict(results: RaceResults) -> None:
    console, estimate = Console(highlight=False, markup=False, emoji=False), results["estimate"]
    words = METRIC_WORDS[estimate["metric"]]
    means = {
        name: statistics.fmean(by_domain.values())
        for name, by_domain in results["left_out"].items()
    }
    mix = "a mix of " * (len(results["chosen"]["members"]) > 1)
    console.print(
        f"\nChosen: {mix}{results['chosen']['name']}.\n"
        f"Forecast for {Grouping(results['grouping']).subject}: {words} {estimate['mean']:.1%}.\n"
        f"It should lie between {estimate['low']:.1%} and {estimate['high']:.1%}, 8 times in "
        f"10.\nWeighing words (TF-IDF) gets {means[BASELINE]:.1%}, and always giving the commonest "
        f"label {means['majority']:.1%}."
    )
    for name, scores in results["targets"].items():
        score = metric_of(scores, estimate["metric"])
        console.print(f"On the target {name}: {words} {score:.1%} over {scores['n']} texts.")
    if tests := results["source_test"].values():
        score = statistics.fmean(metric_of(scores, estimate["metric"]) for scores in tests)
        count = sum(scores["n"] for scores in tests)
        console.print(f"On the sources' test rows: {words} {score:.1%} over {count} texts.")
    statuses = collections.Counter(entry["status"] for entry in results["candidates"])
    if count := statuses[Standing.SKIPPED]:
        is_hurried = any("budget" in entry["reason"] for entry in results["candidates"])
        remedy = "A larger --budget would try more." if is_hurried else "The report says why."
        console.print(f"{count} of the candidates were skipped. {remedy}")
    if count := statuses[Standing.FAILED]:
        console.print(f"{count} of the candidates could not run. The report says why.")
    for note in results["notes"]:
        console.print(note)
