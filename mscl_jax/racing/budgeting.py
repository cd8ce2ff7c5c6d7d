"""What each candidate can afford, and what must be kept back for the end."""

import dataclasses
import functools
from collections.abc import Iterator, Sequence

import numpy as np
from jax.sharding import Mesh

from mscl_jax.config.loading import configure
from mscl_jax.fitting import speeds
from mscl_jax.fitting.fitters import FITTERS
from mscl_jax.fitting.setup import Setup
from mscl_jax.racing.candidates import Settings, Tier
from mscl_jax.racing.clock import Clock
from mscl_jax.racing.entries import Entry
from mscl_jax.racing.folds import Sources

_TARGETS_SHARE = 0.45  # Of the budget: the most that scoring the targets may take.
_CLOSING_SECONDS, _CLOSING_SHARE = 3.0, 0.01  # For the forecast and the report.
_LEAST_ROWS, _ROWS_PER_LABEL = 256, 4
# Fine-tuning teaches little in fewer passes over a text than the first, and needs no more than
# three epochs if those make the second.
_LEAST_PASSES, _ENOUGH_PASSES, _USUAL_EPOCHS, _MOST_EPOCHS = 1200, 6000, 3, 10


@dataclasses.dataclass(frozen=True)
class Plan:
    """One trial of a candidate, with its estimated times."""

    rows: int
    settings: Settings
    shared_seconds: float
    fold_seconds: tuple[float, ...]  # Of one variant's run without each fold.
    variants: int
    final_seconds: float

    @property
    def trial_seconds(self) -> float:
        return self.shared_seconds + self.variants * sum(self.fold_seconds)

    @property
    def seconds(self) -> float:
        return self.trial_seconds + self.final_seconds


@dataclasses.dataclass
class Budgeting:
    """Of the targets it knows only how many rows they have."""

    clock: Clock
    sources: Sources
    mesh: Mesh
    target_rows: int
    max_prediction_ms: float
    slowness: dict[Tier, float] = dataclasses.field(default_factory=dict)  # Over the estimates.

    def _scoring_seconds(self, members: Sequence[Entry]) -> float:
        return sum(speeds.reading_seconds(entry.speed, self.target_rows) for entry in members)

    def is_within_limit(self, members: Sequence[Entry]) -> bool:
        return 1000 * sum(entry.speed.usual for entry in members) <= self.max_prediction_ms

    def is_fast_enough(self, members: Sequence[Entry]) -> bool:
        can_score = self._scoring_seconds(members) <= _TARGETS_SHARE * self.clock.budget
        return can_score and self.is_within_limit(members)

    def spare_seconds(self, members: Sequence[Entry]) -> float:
        """If these candidates may be in the final model."""
        budget = self.clock.budget
        scoring = min(self._scoring_seconds(list(dict.fromkeys(members))), _TARGETS_SHARE * budget)
        return self.clock.left - scoring - _CLOSING_SECONDS - _CLOSING_SHARE * budget

    def plans(self, entry: Entry, most_rows: int) -> Iterator[Plan]:
        """From the largest down. The sizes are few, so a small change of speed changes none."""
        for rows, more in self._sizes(entry, most_rows):
            yield self._plan(entry, rows, entry.settings | more)

    def _plan(self, entry: Entry, rows: int, settings: Settings) -> Plan:
        candidate, speed, sources = entry.candidate, entry.speed, self.sources
        setup = Setup.of(configure(candidate.config, settings), self.mesh)
        classes, slowness = len(sources.task.labels), self.slowness.get(candidate.tier, 1.0)
        is_frozen = candidate.tier == Tier.FROZEN
        shared = speeds.reading_seconds(speed, rows - entry.rows) if is_frozen else 0.0
        answering = 0.0 if is_frozen else min(rows, len(sources.judged_at)) * speed.usual
        seconds = functools.partial(FITTERS[setup.method.fitter].seconds, setup, speed)
        folds = tuple(
            slowness * (seconds(rows * (1 - share), classes) + share * answering)
            for share in (np.bincount(sources.folds) / len(sources.rows)).tolist()
        )
        final = seconds(rows, classes) + 2 * speeds.storing_seconds([speed])
        count = len(candidate.variants)
        return Plan(rows, settings, slowness * shared, folds, count, slowness * final)

    def _sizes(self, entry: Entry, most_rows: int) -> Iterator[tuple[int, Settings]]:
        total, candidate = len(self.sources.rows), entry.candidate
        least = min(max(_LEAST_ROWS, _ROWS_PER_LABEL * len(self.sources.task.labels)), total)
        steps = [size * half // 2 for size in (2**n for n in range(25, 7, -1)) for half in (3, 2)]
        sizes = [total, *(size for size in steps if least <= size < 0.9 * total)]
        sizes = [size for size in sizes if size <= most_rows] or sizes[-1:]
        if candidate.tier != Tier.TUNED or not candidate.is_built_in:
            yield from ((rows, {}) for rows in sizes if rows > entry.rows)
            return
        most = min(max(_USUAL_EPOCHS, _ENOUGH_PASSES // total), _MOST_EPOCHS)
        efforts = [*((total, n) for n in range(most, 1, -1)), *((rows, 1) for rows in sizes)]
        for rows, epochs in efforts:
            if rows * epochs >= min(_LEAST_PASSES, total * most) and rows > entry.rows:
                yield rows, {"train.epochs": epochs}
