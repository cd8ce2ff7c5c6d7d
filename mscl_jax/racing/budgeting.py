"""What each candidate can afford, and what must be kept back for the end."""

import dataclasses
import functools
import math
from collections.abc import Iterator, Sequence

import numpy as np
from jax.sharding import Mesh

from mscl_jax.config.loading import configure
from mscl_jax.core import memory
from mscl_jax.fitting import speeds
from mscl_jax.fitting.fitters import FITTERS
from mscl_jax.fitting.setup import Setup
from mscl_jax.racing.candidates import Settings, Tier
from mscl_jax.racing.clock import Clock, is_far_below
from mscl_jax.racing.entries import Entry, speeds_of
from mscl_jax.racing.folds import Sources

_TARGETS_SHARE = 0.45  # Of the budget: the most that scoring the targets may take.
_CLOSING_SECONDS, _CLOSING_SHARE = 3.0, 0.01  # For the forecast and the report.
_LEAST_ROWS, _ROWS_PER_LABEL = 256, 4
# Fine-tuning teaches little in fewer passes over a text than the first, and needs no more than
# three epochs if those make the second.
_LEAST_PASSES, _ENOUGH_PASSES, _USUAL_EPOCHS, _MOST_EPOCHS = 1200, 6000, 3, 10
_SURPRISE = 1.2  # A trial that takes so many times its estimate raises later estimates.
# One that takes less than this may have found its vectors in the cache, and lowers none.
_CACHED = 0.5
_MARGIN = 1.05
_WORTH = 0.6  # A trial may leave out its variants if that cuts its time to this share.
_TRACING_SHARE = 0.25  # Of compiling: what is left to do for a program that the cache holds.
# Ways to fine-tune, each with less memory and more time than the last. They learn the same.
_ECONOMIES: tuple[Settings, ...] = (
    {},
    {"train.rematerialize": True},
    {"train.rematerialize": True, "train.chunk_size": 4},
)
_RESERVED_BYTES = 5e8  # For the libraries, tokenizers and answers that a race goes on to hold.


@dataclasses.dataclass(frozen=True)
class Plan:
    """One trial of a candidate, with its estimated times."""

    rows: int
    settings: Settings
    shared_seconds: float
    fold_seconds: tuple[float, ...]  # Of one variant's run without each fold.
    variants: int
    final_seconds: float
    host_bytes: float  # The most that it adds to the memory in use.
    kept_folds: int = 0

    @property
    def trial_seconds(self) -> float:
        return self.shared_seconds + self.variants * sum(self.fold_seconds)

    @property
    def seconds(self) -> float:
        return self.trial_seconds + self.final_seconds


def _serving_bytes(members: Sequence[Entry]) -> float:
    each = speeds_of(members)
    loaded = sum(4 * speed.weights for speed in each)  # Until the devices have their own copy.
    return loaded + speeds.reading_bytes(each)


@dataclasses.dataclass
class Budgeting:
    """Of the targets it knows only how many rows they have."""

    clock: Clock
    sources: Sources
    mesh: Mesh
    target_rows: int
    max_prediction_ms: float
    max_memory: float = math.inf
    # Real times over the estimates.
    slowness: dict[Tier | Entry, float] = dataclasses.field(default_factory=dict)
    # Of each candidate that has run out of memory: its plan that did.
    exhausted: dict[Entry, Plan] = dataclasses.field(default_factory=dict)

    def __post_init__(self) -> None:
        self._room = self.max_memory - memory.resident_bytes() - _RESERVED_BYTES

    def _scoring_seconds(self, members: Sequence[Entry]) -> float:
        return sum(speeds.reading_seconds(speed, self.target_rows) for speed in speeds_of(members))

    def is_within_limit(self, members: Sequence[Entry]) -> bool:
        return 1000 * sum(speed.usual for speed in speeds_of(members)) <= self.max_prediction_ms

    def is_fast_enough(self, members: Sequence[Entry]) -> bool:
        can_score = self._scoring_seconds(members) <= _TARGETS_SHARE * self.clock.budget
        return can_score and self.is_within_limit(members)

    def can_serve(self, members: Sequence[Entry]) -> bool:
        return _serving_bytes(members) <= self._room and self.is_fast_enough(members)

    def has_room(self, plan: Plan) -> bool:
        return plan.host_bytes <= self._room

    def spare_seconds(self, members: Sequence[Entry]) -> float:
        """If these candidates may be in the final model."""
        budget = self.clock.budget
        scoring = min(self._scoring_seconds(list(dict.fromkeys(members))), _TARGETS_SHARE * budget)
        return self.clock.left - scoring - _CLOSING_SECONDS - _CLOSING_SHARE * budget

    def correct(self, entry: Entry, surprise: float) -> None:
        """After a trial that took `surprise` times its estimate."""
        tier, is_too_high = entry.candidate.tier, is_far_below(surprise, 1)
        # Frozen encoders are each timed apart, so one's surprise says nothing of another's.
        subject = entry if tier == Tier.FROZEN else tier
        may_fall = tier == Tier.TUNED or (tier == Tier.FROZEN and surprise > _CACHED)
        if surprise > _SURPRISE or (is_too_high and may_fall):
            factor = min(max(surprise * _MARGIN, 0.5), 2)
            self.slowness[subject] = self.slowness.get(subject, 1.0) * factor

    def plans(self, entry: Entry, most_rows: int) -> Iterator[Plan]:
        """From the largest down. The sizes are few, so a small change of speed changes none."""
        failed, is_tuned = self.exhausted.get(entry), entry.candidate.tier == Tier.TUNED
        economies = _ECONOMIES if is_tuned else _ECONOMIES[:1]
        if failed and is_tuned:
            economies = tuple(e for e in economies if not e.items() <= failed.settings.items())
        elif failed:
            most_rows = min(most_rows, failed.rows // 2)
        for number, (rows, more) in enumerate(self._sizes(entry, most_rows)):
            ways = [self._plan(entry, rows, entry.settings | more | way) for way in economies]
            if ways and (is_tuned or not failed or rows < failed.rows):
                plan = next(filter(self.has_room, ways), ways[-1])
                kept = self._keeping_folds(entry, plan)
                # One model predicts faster than several, but more epochs come before that.
                if number == 0 or not kept:
                    yield plan
                if kept:
                    yield kept
                if (plain := dataclasses.replace(plan, variants=1)).seconds < _WORTH * plan.seconds:
                    yield plain

    def _keeping_folds(self, entry: Entry, plan: Plan) -> Plan | None:
        """The folds' own models answer together, which spares the run on all the sources."""
        candidate, count = entry.candidate, self.sources.fold_count
        several = [dataclasses.replace(entry, kept_folds=count)]
        if not (
            candidate.is_built_in
            and candidate.tier == Tier.TUNED
            and plan.rows >= self.sources.rows_for_every_label
            and self.can_serve(several)
        ):
            return None
        scoring = self._scoring_seconds(several) - self._scoring_seconds([entry])
        ending = scoring + 2 * speeds.storing_seconds(speeds_of(several))
        return dataclasses.replace(plan, final_seconds=ending, kept_folds=count)

    def _plan(self, entry: Entry, rows: int, settings: Settings) -> Plan:
        candidate, speed, sources = entry.candidate, entry.speed, self.sources
        setup = Setup.of(configure(candidate.config, settings), self.mesh)
        classes = len(sources.task.labels)
        slowness = self.slowness.get(candidate.tier, 1.0) * self.slowness.get(entry, 1.0)
        is_frozen = candidate.tier == Tier.FROZEN
        shared = speeds.reading_seconds(speed, rows - entry.rows) if is_frozen else 0.0
        answering = 0.0 if is_frozen else min(rows, len(sources.judged_at)) * speed.usual
        fitter = FITTERS[setup.method.fitter]
        seconds = functools.partial(fitter.seconds, setup, speed)
        # An accelerator's few shapes are the same in every fold. A CPU's follow each fold's texts.
        first = fitter.compiling_seconds(speed)
        again = first * (_TRACING_SHARE if setup.chip.is_accelerator else 1)
        shares = (np.bincount(sources.folds) / len(sources.rows)).tolist()
        folds = tuple(
            slowness * (compiling + seconds(rows * (1 - share), classes) + share * answering)
            for share, compiling in zip(shares, [first] + [again] * len(shares), strict=False)
        )
        final = again + seconds(rows, classes) + 2 * speeds.storing_seconds([speed])
        count = candidate.variant_count
        size = max(fitter.host_bytes(setup, speed, rows, classes), _serving_bytes([entry]))
        return Plan(rows, settings, slowness * shared, folds, count, slowness * final, size)

    def _sizes(self, entry: Entry, most_rows: int) -> Iterator[tuple[int, Settings]]:
        total, candidate = len(self.sources.rows), entry.candidate
        least = min(max(_LEAST_ROWS, _ROWS_PER_LABEL * len(self.sources.task.labels)), total)
        steps = [2**power * part // 4 for power in range(25, 7, -1) for part in (7, 6, 5, 4)]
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
