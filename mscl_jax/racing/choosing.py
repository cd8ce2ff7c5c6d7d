"""Compares candidates on the left-out rows that they share, and mixes the best."""

import dataclasses
import math
import statistics
from collections.abc import Callable, Sequence

import numpy as np

from mscl_jax.models.calibration import fit_temperature
from mscl_jax.racing.entries import Entry, speeds_of
from mscl_jax.racing.folds import Sources

_MOST_MEMBERS, _SHARES = 3, (0.15, 0.3, 0.5)
# A member must cut the loss by this share, and by so much more for each doubling of the time.
_LEAST_GAIN, _GAIN_PER_DOUBLING = 0.01, 0.003
_ENOUGH_TO_MIX, _ABOUT_AS_MANY = 1500, 0.7  # Of left-out answers.
_FELT_SECONDS = 2e-4  # For a text. Less is lost among the reading and the writing.
_RISK_OF_LUCK = 0.025  # That any of the others seems to gain when none does.
_TOLERATED_FALL = 0.002  # It may lower the metric only by what chance does.
_STANDARD_ERRORS = 1.5
_HOPELESS = 3.0  # Times a rival's errors: more rows will not close that.


@dataclasses.dataclass(frozen=True)
class Mix:
    """A weighted mean of its members' logits, each divided by its temperature."""

    members: tuple[Entry, ...]
    temperatures: tuple[float, ...]
    weights: tuple[float, ...]

    def logits(self, at: np.ndarray) -> np.ndarray:
        parts = zip(self.members, self.temperatures, self.weights, strict=True)
        return np.sum(
            [entry.logits[at] * (weight / temperature) for entry, temperature, weight in parts],
            axis=0,
        )

    @property
    def seconds(self) -> float:
        """For a text."""
        return sum(speed.usual for speed in speeds_of(self.members))

    def joined(self, other: "Mix", share: float) -> "Mix":
        weights = (*(round(weight * (1 - share), 4) for weight in self.weights), share)
        return Mix(self.members + other.members, self.temperatures + other.temperatures, weights)


def _price(wider: Mix, mix: Mix) -> float:
    """The share of the loss that its last member must remove."""
    doublings = math.log2((wider.seconds + _FELT_SECONDS) / (mix.seconds + _FELT_SECONDS))
    return _LEAST_GAIN + _GAIN_PER_DOUBLING * doublings


@dataclasses.dataclass(frozen=True)
class Judge:
    sources: Sources
    metric: str
    can_serve: Callable[[Sequence[Entry]], bool]

    def _scores(self, first: Entry, second: Entry) -> tuple[float, float, float]:
        """On the rows that both have answered, with the standard error of their difference."""
        count = min(len(first.logits), len(second.logits))
        both = first.logits[:count], second.logits[:count]
        ours, theirs = (self.sources.score(logits, self.metric) for logits in both)
        return ours, theirs, self._error(*map(self.sources.task.guess, both))

    def _error(self, ours: np.ndarray, theirs: np.ndarray) -> float:
        """Of a difference in scores, if each row where the guesses differ could go either way."""
        sources, count = self.sources, len(ours)
        weights = sources.order.weights(sources.judged_at[:count])
        effects = weights / weights.sum()
        if self.metric in {"macro_f1", "positive_f1"} and ours.ndim == 1:
            truth, classes = sources.targets[:count], len(sources.task.labels)
            actual, claimed, hits = (
                np.bincount(ids, each, classes)
                for ids, each in [
                    (truth, weights),
                    (ours, weights),
                    (ours, weights * (ours == truth)),
                ]
            )
            slopes = np.divide(1, actual + claimed, np.zeros(classes), where=actual > 0)
            if self.metric == "positive_f1":
                slopes *= np.array(sources.task.labels) == sources.task.positive_label
            f1 = 2 * hits * slopes
            # How a label's F1 moves when one more row is given it.
            first, second = ((2 * (g == truth) - f1[g]) * slopes[g] for g in [ours, theirs])
            effects = weights * (first - second) / max(np.count_nonzero(slopes), 1)
        differs = (ours != theirs).reshape(count, -1).any(axis=1)
        return math.sqrt(np.square(effects[differs]).sum() + 1 / count**2)

    def ranked(self, entries: Sequence[Entry]) -> list[Entry]:
        """By the number of rivals that beat each. A tie goes to the one with more rows."""

        def defeats(entry: Entry) -> int:
            return sum(
                np.less(*self._scores(entry, rival)[:2]) for rival in entries if rival is not entry
            )

        return sorted(entries, key=lambda entry: (defeats(entry), -entry.rows))

    def victor_over(self, entry: Entry, rivals: Sequence[Entry]) -> tuple[Entry, bool] | None:
        """A rival that it is clearly behind, and whether hopelessly so."""
        found = None
        for rival in rivals:
            ours, theirs, error = self._scores(entry, rival)
            if theirs - ours > _STANDARD_ERRORS * error:
                if 1 - ours > _HOPELESS * (1 - theirs + error):
                    return rival, True
                # A rival with more rows may lead by those alone, and so must lead by more.
                doublings = max(math.log2(rival.rows / entry.rows), 0)
                if theirs - ours > _STANDARD_ERRORS * error * (1 + doublings):
                    found = found or (rival, False)
        return found

    def choose(self, entries: Sequence[Entry]) -> tuple[Mix, list[Entry], np.ndarray]:
        """With the finalists that it was chosen among, and the rows that they all answered."""
        least = min(len(self.ranked(entries)[0].logits) / 2, _ENOUGH_TO_MIX)
        while True:
            finalists = [entry for entry in entries if len(entry.logits) >= least]
            rows = np.arange(min(len(entry.logits) for entry in finalists))
            mix = self.best_mix(finalists, rows)
            # One that has lost should not keep the others from being compared on more rows.
            least = min(len(entry.logits) for entry in mix.members) * _ABOUT_AS_MANY
            if len(rows) >= least:
                return mix, finalists, rows

    def ties_with(self, leader: Entry, rivals: Sequence[Entry]) -> list[Entry]:
        """Those that chance alone could have put behind it."""
        scored = ((rival, *self._scores(leader, rival)) for rival in rivals if rival is not leader)
        return [rival for rival, ours, theirs, error in scored if ours - theirs <= error]

    def best_mix(self, finalists: Sequence[Entry], at: np.ndarray) -> Mix:
        """The best one by the metric. Others join while they lower the loss, which is steadier."""
        task, targets = self.sources.task, self.sources.targets[at]
        marks = task.marks(targets)

        def temperature(logits: np.ndarray) -> float:
            return fit_temperature(task, task.log_probabilities(logits), targets)

        def answers(mix: Mix) -> np.ndarray:
            logits = mix.logits(at)
            return task.log_probabilities(logits / temperature(logits))

        def loss(mix: Mix) -> float:
            return task.calibration_loss(answers(mix), targets)

        def score(mix: Mix) -> float:
            return self.sources.score(mix.logits(at), self.metric, at)

        def is_beyond_chance(wider: Mix, mix: Mix) -> bool:
            gains = np.subtract(*(task.log_chances(answers(m), marks) for m in [wider, mix]))
            errors = statistics.NormalDist().inv_cdf(1 - _RISK_OF_LUCK / (len(finalists) - 1))
            return bool(gains.mean() > errors * gains.std() / math.sqrt(len(gains)))

        singles = [Mix((entry,), (temperature(entry.logits[at]),), (1.0,)) for entry in finalists]
        best = max(singles, key=lambda mix: (score(mix), -loss(mix)))
        while len(best.members) < _MOST_MEMBERS:
            others = [single for single in singles if single.members[0] not in best.members]
            floor, before = score(best) - _TOLERATED_FALL, loss(best)
            wider = (best.joined(other, share) for other in others for share in _SHARES)
            profits = [
                (before * (1 - _price(mix, best)) - loss(mix), mix)
                for mix in wider
                if self.can_serve(mix.members) and score(mix) >= floor
            ]
            ranked = (mix for profit, mix in sorted(profits, key=lambda p: -p[0]) if profit > 0)
            if not (found := next((mix for mix in ranked if is_beyond_chance(mix, best)), None)):
                break
            best = found
        return best

    def cross_validated_logits(self, finalists: Sequence[Entry], at: np.ndarray) -> np.ndarray:
        """Each fold is answered by the mix that the other folds choose, so none picks its own."""
        folds = self.sources.folds[self.sources.judged_at[at]]
        logits = np.empty_like(finalists[0].logits[at])
        for fold in np.unique(folds):
            others = at[folds != fold] if (folds != fold).any() else at
            logits[folds == fold] = self.best_mix(finalists, others).logits(at[folds == fold])
        return logits
