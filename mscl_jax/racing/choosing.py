"""Compares candidates on the left-out rows that they share, and mixes the best."""

import dataclasses
import math
from collections.abc import Callable, Sequence

import numpy as np

from mscl_jax.models.calibration import fit_temperature
from mscl_jax.racing.entries import Entry
from mscl_jax.racing.folds import Sources

_MOST_MEMBERS, _SHARES = 3, (0.15, 0.3, 0.5)
_LEAST_GAIN = 0.01  # A member must cut the loss by this share,
_TOLERATED_FALL = 0.002  # and may lower the metric only by what chance does.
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

    def joined(self, other: "Mix", share: float) -> "Mix":
        weights = (*(round(weight * (1 - share), 4) for weight in self.weights), share)
        return Mix(self.members + other.members, self.temperatures + other.temperatures, weights)


@dataclasses.dataclass(frozen=True)
class Judge:
    sources: Sources
    metric: str
    can_serve: Callable[[Sequence[Entry]], bool]

    def _scores(self, first: Entry, second: Entry) -> tuple[float, float, float]:
        """On the rows that both have answered, with the standard error of their difference."""
        count, task = min(len(first.logits), len(second.logits)), self.sources.task
        differs = task.guess(first.logits[:count]) != task.guess(second.logits[:count])
        ours, theirs = (
            self.sources.score(entry.logits[:count], self.metric) for entry in (first, second)
        )
        return ours, theirs, math.sqrt(differs.reshape(count, -1).any(axis=1).sum() + 1) / count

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
                # A rival with more rows may lead by those alone.
                found = found or ((rival, False) if rival.rows <= entry.rows else None)
        return found

    def finalists(self, entries: Sequence[Entry]) -> tuple[list[Entry], np.ndarray]:
        """Those that have answered about as many rows as the leader, and the rows they share."""
        least = len(self.ranked(entries)[0].logits) / 2
        kept = [entry for entry in entries if len(entry.logits) >= least]
        return kept, np.arange(min(len(entry.logits) for entry in kept))

    def best_mix(self, finalists: Sequence[Entry], at: np.ndarray) -> Mix:
        """The best one by the metric. Others join while they lower the loss, which is steadier."""
        task, targets = self.sources.task, self.sources.targets[at]

        def temperature(logits: np.ndarray) -> float:
            return fit_temperature(task, task.log_probabilities(logits), targets)

        def loss(mix: Mix) -> float:
            logits = mix.logits(at)
            return task.calibration_loss(
                task.log_probabilities(logits / temperature(logits)), targets
            )

        def score(mix: Mix) -> float:
            return self.sources.score(mix.logits(at), self.metric, at)

        singles = [Mix((entry,), (temperature(entry.logits[at]),), (1.0,)) for entry in finalists]
        best = max(singles, key=lambda mix: (score(mix), -loss(mix)))
        while len(best.members) < _MOST_MEMBERS:
            others = [single for single in singles if single.members[0] not in best.members]
            floor, ceiling = score(best) - _TOLERATED_FALL, loss(best) * (1 - _LEAST_GAIN)
            wider = (best.joined(other, share) for other in others for share in _SHARES)
            losses = [
                (loss(m), m) for m in wider if self.can_serve(m.members) and score(m) >= floor
            ]
            if not losses or (least := min(losses, key=lambda pair: pair[0]))[0] >= ceiling:
                break
            best = least[1]
        return best

    def cross_validated_logits(self, finalists: Sequence[Entry], at: np.ndarray) -> np.ndarray:
        """Each fold is answered by the mix that the other folds choose, so none picks its own."""
        folds = self.sources.folds[self.sources.judged_at[at]]
        logits = np.empty_like(finalists[0].logits[at])
        for fold in np.unique(folds):
            others = at[folds != fold] if (folds != fold).any() else at
            logits[folds == fold] = self.best_mix(finalists, others).logits(at[folds == fold])
        return logits
