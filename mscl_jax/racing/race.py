"""The order of a race: cheap candidates first, and more rows for those that lead."""

import contextlib
import dataclasses
import logging
import math
import time
from collections.abc import Callable, Iterator

import numpy as np

from mscl_jax.config.loading import configure
from mscl_jax.core import deadline, memory
from mscl_jax.core.errors import RunError, UserError
from mscl_jax.core.hardware import is_out_of_memory
from mscl_jax.core.process import release_programs
from mscl_jax.encoders import checkpoint_files
from mscl_jax.encoders.base import is_checkpoint
from mscl_jax.fitting import speeds
from mscl_jax.fitting.setup import Setup
from mscl_jax.racing.budgeting import Budgeting, Plan
from mscl_jax.racing.candidates import Settings, Tier
from mscl_jax.racing.choosing import Judge, Mix
from mscl_jax.racing.entries import Entry, Standing
from mscl_jax.racing.trials import Trials
from mscl_jax.studies.sweeps.baselines import BASELINE

_logger = logging.getLogger(__name__)
# The shares of the spare time that one first trial may take.
_SHARES = {Tier.COUNTED: 0.25, Tier.FROZEN: 0.3, Tier.TUNED: 0.9}
_BASELINES_SHARE, _SCOUTS_SHARE = 0.15, 0.8  # No other encoder is as quick as a scout.
_SCOUTING_SHARE = 0.4  # Of the spare time. Once that is spent, the leaders get rows first.
_SHARE_BESIDE_RIVALS = 0.55  # Of the spare time, while others wait for rows too.
_ENOUGH_FOR_A_HEAD = 8192  # Rows. Beyond them, fine-tuning is the better use of time.
_SCOUTED_ROWS, _SCOUTED_PER_LABEL = 512, 12
# An encoder that cannot afford so many rows reads less of each text, if that could be enough.
_FEW_ROWS, _MOST_SHORTENING = 300, 3
_LEAST_GROWTH, _MOST_GROWTH = 2, 16  # The leader has no least.
_MEASURING_SECONDS, _ALL = 3.0, 2**62
_NO_TIME = "It would not finish within the budget."
# An encoder may read this much more slowly than it was timed, and a late trial is lost whole.
_READING_MARGIN = 0.3
_SURPRISE_OF_STOPPING = 1.5  # A stopped trial counts as having taken so many times its estimate.


@dataclasses.dataclass
class Race:
    entries: list[Entry]
    trials: Trials
    budgeting: Budgeting
    judge: Judge
    publish: Callable[[Mix, list[Entry], np.ndarray], None]  # With its rivals and their rows.
    note: Callable[[Entry], None]  # Called whenever a candidate's standing changes.
    announce: Callable[[str], None]  # The work in hand.
    mix: Mix | None = None
    _trained: dict[Entry, Entry] = dataclasses.field(default_factory=dict)  # As each then was.
    _stalled: set[Entry] = dataclasses.field(default_factory=set)

    def run(self) -> None:
        for entry in self.entries:
            if entry.rows:  # From the journal. A trial whose answers are lost is made again.
                entry.logits = self._left_out_logits(entry)
                entry.score = self.judge.sources.score(entry.logits, self.judge.metric)
        if self.standing():
            self._choose()
        scouted = max(_SCOUTED_ROWS, _SCOUTED_PER_LABEL * len(self.judge.sources.task.labels))
        for entry in self._waiting(Tier.COUNTED):
            self._enter(entry, _ALL)
        later, floor = [], (1 - _SCOUTING_SHARE) * self._spare_seconds()
        for entry in self._waiting(Tier.FROZEN):
            candidate = entry.candidate
            if candidate.is_built_in and (candidate.follows or self._spare_seconds() < floor):
                later.append(entry)
            else:
                self._enter(entry, scouted)
        enough = max(_ENOUGH_FOR_A_HEAD, 4 * scouted)
        self._grow(enough)
        for entry in later:
            self._enter(entry, scouted)
            self._grow(enough)
        for entry in self._waiting(Tier.TUNED):
            self._enter(entry, _ALL)
        self._grow(_ALL)

    def _waiting(self, tier: Tier) -> list[Entry]:
        return [entry for entry in self.entries if entry.candidate.tier == tier and not entry.rows]

    def standing(self) -> list[Entry]:
        """Those that may be chosen. Beside a user's own candidates, TF-IDF is only a yardstick."""
        finished = [entry for entry in self.entries if entry.status == Standing.FINISHED]
        users = [entry for entry in finished if not entry.candidate.is_built_in]
        return users or finished

    def _spare_seconds(self, entry: Entry | None = None) -> float:
        members = [*(self.mix.members if self.mix else []), *([entry] if entry else [])]
        return self.budgeting.spare_seconds(members)

    def _enter(self, entry: Entry, most_rows: int) -> None:
        with self._surviving_failure(entry):
            if reason := self._obstacle(entry):
                entry.mark(Standing.SKIPPED, reason)
            elif not self._try(entry, most_rows, self._share(entry)):
                entry.mark(Standing.SKIPPED, self._lack(entry, most_rows))
        if entry.status in {Standing.SKIPPED, Standing.FAILED}:
            self.note(entry)

    def _lack(self, entry: Entry, most_rows: int) -> str:
        fits = [self.budgeting.has_room(plan) for plan in self.budgeting.plans(entry, most_rows)]
        if any(fits) or not (fits or entry in self.budgeting.exhausted):
            return _NO_TIME
        return "It would need more memory than there is to use."

    @contextlib.contextmanager
    def _surviving_failure(self, entry: Entry) -> Iterator[None]:
        seconds_before = entry.seconds
        try:
            yield
        except Exception as error:
            if not self.mix or not (
                isinstance(error, UserError | RunError) or is_out_of_memory(error)
            ):
                raise
            self._set_back(entry, Standing.FAILED, (str(error) or repr(error)).splitlines()[0])
        if entry.candidate.tier != Tier.COUNTED and entry.seconds > seconds_before:
            release_programs()

    def _set_back(self, entry: Entry, status: Standing, reason: str) -> None:
        """One that has had a whole model goes back to that, and grows no more."""
        if earlier := self._trained.get(entry):
            vars(entry).update(vars(earlier), seconds=entry.seconds)
        else:
            entry.mark(status, reason)
        self._stalled.add(entry)

    def _share(self, entry: Entry) -> float:
        """A user's own candidates share the time equally, since nothing ranks them."""
        if entry.name == BASELINE:
            return _BASELINES_SHARE
        if entry.name in self._scouts():
            return _SCOUTS_SHARE
        if entry.candidate.is_built_in:
            return _SHARES[entry.candidate.tier]
        later = self.entries[self.entries.index(entry) :]
        return 1 / sum(not other.rows for other in later)

    def _obstacle(self, entry: Entry) -> str:
        """If there is none, the entry now has its length, its precision and its speed."""
        candidate, budgeting = entry.candidate, self.budgeting
        if candidate.follows and candidate.follows not in [other.name for other in self.standing()]:
            return f"It is tried only after {candidate.follows} has done well."
        if rival := self._better_scout(candidate.scout):
            return f"{rival.name} did better than {candidate.scout}, so its languages were chosen."
        tried = [
            other for other in self.entries if other.rows and other.candidate.tier != Tier.COUNTED
        ]
        is_wasted = len(tried) > 1 and all(other.status == Standing.DROPPED for other in tried)
        if is_wasted and candidate.is_built_in and candidate.tier != Tier.COUNTED:
            return "The pretrained encoders that were tried fell far behind the n-grams."
        if self.mix and self._spare_seconds() < 3 * _MEASURING_SECONDS * (
            candidate.tier != Tier.COUNTED
        ):
            return _NO_TIME

        self._download(entry, with_weights=False)
        self.announce(f"{entry.name}, measuring its speed")
        for length in candidate.lengths:
            setup = Setup.of(configure(candidate.config, length), budgeting.mesh)
            encoder = self.trials.inputs.encoder(setup, self.judge.sources.judged)
            entry.speed, entry.settings = (
                speeds.measure(setup, encoder, self.judge.sources.rows),
                length,
            )
            budgeting.clock.charge(_MEASURING_SECONDS / (1 if candidate.tier == Tier.FROZEN else 6))
            if candidate.is_built_in and candidate.tier == Tier.FROZEN:
                entry.settings = length | {"train.precision": entry.speed.precision}
            room = self._share(entry) * self._spare_seconds(entry)
            if candidate.tier == Tier.FROZEN and length is not candidate.lengths[-1]:
                reading = speeds.reading_seconds(entry.speed, _FEW_ROWS)
                if reading > room * _MOST_SHORTENING:
                    return _NO_TIME
                if reading > room:
                    continue
            if budgeting.is_fast_enough([entry]) or entry.name == BASELINE:
                return ""
        if budgeting.is_within_limit([entry]):
            return "It could not score the targets within the budget."
        return f"It needs {1000 * entry.speed.usual:.2g} ms for a text, which is over the limit."

    def _scouts(self) -> set[str]:
        return {entry.candidate.scout for entry in self.entries}

    def _better_scout(self, name: str) -> Entry | None:
        """In a table that mixes English with other languages."""
        scouts = [entry for entry in self.entries if entry.name in self._scouts() and entry.rows]
        if name not in [scout.name for scout in scouts]:
            return None
        return best if (best := self.judge.ranked(scouts)[0]).name != name else None

    def _download(self, entry: Entry, with_weights: bool) -> None:
        if is_checkpoint(encoder := entry.candidate.config.encoder):
            self.announce(f"{entry.name}, downloading, which the budget leaves out")
            with self.budgeting.clock.downloading():
                checkpoint_files.download(encoder.checkpoint, with_weights)

    def _try(self, entry: Entry, most_rows: int, share: float, least_rows: float = 0) -> bool:
        """Makes the largest trial that fits. The very first is made even if none does."""
        while True:
            spare, plans = self._spare_seconds(entry), list(self.budgeting.plans(entry, most_rows))
            fitting = [
                plan
                for plan in plans
                if plan.rows >= least_rows
                and plan.seconds <= share * spare
                and plan.seconds + _READING_MARGIN * plan.shared_seconds <= spare
                and self.budgeting.has_room(plan)
            ]
            if not (plan := next(iter(fitting or ([] if self.mix else plans[-1:])), None)):
                return False
            self._download(entry, with_weights=True)
            self.announce(f"{entry.name}, on {plan.rows} rows")
            if self._has_finished(entry, plan, spare / plan.seconds if self.mix else math.inf):
                self._review(entry)
                return True

    def _has_finished(self, entry: Entry, plan: Plan, allowance: float) -> bool:
        """Makes a trial, and learns from its cost what later ones will need."""
        budgeting, start, surprise = self.budgeting, time.monotonic(), None
        try:
            with memory.limited_to(budgeting.max_memory if self.mix else math.inf):
                self._make_trial(entry, plan, allowance)
        except deadline.OutOfTime:
            surprise = _SURPRISE_OF_STOPPING
        except Exception as error:
            if not (self.mix and is_out_of_memory(error)):
                raise
            budgeting.exhausted[entry], surprise = plan, 1.0
        if has_finished := surprise is None:
            budgeting.clock.charge(plan.trial_seconds, seconds := time.monotonic() - start)
        else:
            budgeting.clock.charge(seconds := time.monotonic() - start)
        entry.seconds += seconds
        if self.mix:  # The very first trial also pays for imports.
            budgeting.correct(entry, surprise or seconds / plan.trial_seconds)
        _logger.debug("%s: %.1f s, estimated at %.1f.", entry.name, seconds, plan.trial_seconds)
        return has_finished

    def _make_trial(self, entry: Entry, plan: Plan, allowance: float) -> None:
        """It is stopped at `allowance` times its estimate."""
        sources, metric = self.judge.sources, self.judge.metric
        # Fine-tuning is too dear to find out only in the last fold that it has fallen behind.
        is_paced = entry.candidate.tier == Tier.TUNED
        pace = [allowance * seconds for seconds in plan.fold_seconds] if is_paced else None
        choices, trials = entry.candidate.choices, list[Entry]()

        def tried(settings: Settings) -> Entry:
            if not (trial := next((t for t in trials if t.settings == settings), None)):
                trial = dataclasses.replace(entry, settings=settings)
                trial.rows, trial.kept_folds = plan.rows, plan.kept_folds
                trial.logits = self._left_out_logits(trial, pace)
                trial.score = sources.score(trial.logits, metric)
                trials.append(trial)
            return trial

        firsts = {name: value for options in choices for name, value in options[0].items()}
        with deadline.limited_to(allowance * plan.trial_seconds):
            # Without variants it keeps what an earlier trial chose.
            best = tried(plan.settings | firsts if plan.variants > 1 else firsts | plan.settings)
            try:
                for options in choices if plan.variants > 1 else ():
                    rivals = [tried(best.settings | option) for option in options]
                    best = max(rivals, key=lambda trial: trial.score or 0)
            except deadline.OutOfTime:  # The rows are worth more than the untried settings.
                best = max(trials, key=lambda trial: trial.score or 0)
        entry.score, entry.settings, entry.logits = best.score, best.settings, best.logits
        entry.rows, entry.kept_folds = plan.rows, plan.kept_folds
        entry.final_seconds = plan.final_seconds
        entry.mark(Standing.FINISHED)

    def _left_out_logits(self, entry: Entry, pace: list[float] | None = None) -> np.ndarray:
        """`pace` has the seconds allowed for each fold. What one saves goes to the next."""
        sources, config, rows = self.judge.sources, entry.config, entry.rows
        folds = sources.folds[sources.judged_at[sources.judged_at < rows]]
        logits = np.empty((len(folds), len(sources.task.labels)), np.float32)
        due = time.monotonic()
        for fold, seconds in enumerate(pace or [math.inf] * sources.fold_count):
            due += seconds
            with deadline.limited_to(due - time.monotonic()):
                logits[folds == fold] = self.trials.left_out_logits(
                    config, rows, fold, bool(entry.kept_folds)
                )
        return logits

    def _review(self, entry: Entry) -> None:
        self.note(entry)
        self._choose()
        assert self.mix
        for other in self.standing():
            if other in self.mix.members or other.name == BASELINE:
                continue
            rival, is_hopeless = self.judge.victor_over(other, self.standing()) or (None, False)
            # N-grams cost little to keep, and may yet join a mix.
            if rival and (is_hopeless or other.candidate.tier != Tier.COUNTED):
                other.mark(Standing.DROPPED, f"It fell behind {rival.name}.")
                self.note(other)

    def _choose(self) -> None:
        """Trains the best mix's members on all the sources, and publishes it."""
        mix, finalists, rows = self.judge.choose(self.standing())
        for entry in mix.members:
            lacking = [s for s in entry.shares if not self.trials.has_model(entry.config, s)]
            if not lacking:
                continue
            start, spare = time.monotonic(), self.budgeting.spare_seconds(mix.members)
            self.announce(f"{entry.name}, on all sources")
            grace = 0.05 * self.budgeting.clock.budget
            try:
                if self.mix and entry.final_seconds > spare + grace:
                    raise deadline.OutOfTime
                with deadline.limited_to(spare + grace if self.mix else math.inf):
                    for share in lacking:
                        self.trials.train_model(entry.config, share)
            except deadline.OutOfTime:
                self._set_back(
                    entry, Standing.DROPPED, "No time was left to train it on all the sources."
                )
                self.note(entry)
                return self._choose() if self.standing() else None
            entry.seconds += (seconds := time.monotonic() - start)
            self.budgeting.clock.charge(entry.final_seconds, seconds)
        self.publish(mix, finalists, rows)
        self.mix = mix
        self._trained |= {entry: dataclasses.replace(entry) for entry in mix.members}

    def _grow(self, most_rows: int) -> None:
        """Gives more rows to those that have fewer, the leader first."""
        most_rows = min(most_rows, len(self.judge.sources.rows))
        while self._has_grown(most_rows, _SHARE_BESIDE_RIVALS) or self._has_grown(most_rows, 1.0):
            pass

    def _has_grown(self, most_rows: int, share: float) -> bool:
        """One round, in which each but the last may take that share of the spare time."""
        ranked, has_grown = self.judge.ranked(self.standing()), False
        growing = [e for e in ranked if e.rows < most_rows and e not in self._stalled]
        if share < 1:  # N-grams that are far behind stay in the race, but wait for the others.
            growing = [entry for entry in growing if not self.judge.victor_over(entry, ranked)]
        for entry in growing:
            if entry.status == Standing.FINISHED and self._spare_seconds(entry) > 0:
                is_leader = entry is growing[0] and share == 1
                least = 0 if is_leader else min(entry.rows * _LEAST_GROWTH, 0.8 * most_rows)
                most = min(entry.rows * _MOST_GROWTH, most_rows)
                with self._surviving_failure(entry):
                    has_grown |= self._try(
                        entry, most, share if entry is not growing[-1] else 1, least
                    )
        return has_grown
