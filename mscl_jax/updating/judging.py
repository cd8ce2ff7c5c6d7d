"""Judges answers to an update's rows, each given by a model that had not trained on that row."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from mscl_jax.data.examples import Examples
from mscl_jax.data.labels import rarest_labels
from mscl_jax.data.texts import copy_key
from mscl_jax.models.stored import StoredModel
from mscl_jax.networks.tasks.base import Task

_FOLDS = 5
_MARGIN = 0.5  # By how many standard errors a contender's loss must be lower.
_TEMPERATURES = np.exp(np.linspace(-3, 3, 121))


class Contender(NamedTuple):
    outcome: str
    weight: float  # Of a new row.
    answers: np.ndarray  # Log-probabilities, of each row while its fold was left out.
    trained: Callable[[], StoredModel]  # On all the rows.


def folds_of(rows: Examples) -> np.ndarray:
    """Each label's texts are dealt out in turn. Copies stay together."""
    keys, labels = list(map(copy_key, rows.texts)), rarest_labels(rows.labels)
    dealt: dict[bytes, int] = {}
    for _, key in sorted(zip(labels, keys, strict=True)):
        dealt.setdefault(key, len(dealt) % _FOLDS)
    return np.array([dealt[key] for key in keys])


def left_out(
    folds: np.ndarray, answer: Callable[[np.ndarray, np.ndarray], np.ndarray]
) -> np.ndarray:
    """`answer` trains on the rows that it is given first, and answers the others."""
    parts = [answer(folds != fold, folds == fold) for fold in np.unique(folds)]
    return np.concatenate(parts)[np.argsort(np.argsort(folds, kind="stable"))]


@dataclasses.dataclass(frozen=True)
class Judge:
    task: Task
    rows: Examples
    temperature_doubt: float  # How far from 1 a model's may be, as a standard deviation of its log.

    @functools.cached_property
    def targets(self) -> np.ndarray:
        return self.task.encode(self.rows.labels)

    @functools.cached_property
    def folds(self) -> np.ndarray:
        return folds_of(self.rows)

    @functools.cached_property
    def marks(self) -> np.ndarray:
        return self.task.marks(self.targets)

    @functools.cached_property
    def shares(self) -> np.ndarray:
        """[rows, labels]: how much each mark counts. Labels count nearly alike, as in macro-F1."""
        weights = self.rows.weights.astype(float)
        if not self.task.is_multi_label:
            weights = weights / (np.bincount(self.targets)[self.targets] + 1.0)
        return weights[:, None] / max(weights.mean(), 1e-9) * self.task.is_known(self.targets)

    def temperature(self, answers: np.ndarray) -> float:
        """A few rows fix it badly, so it is drawn towards the model's own."""
        answers = answers.astype(float)
        losses = [self._losses(self.task.tempered(answers, t)).sum() for t in _TEMPERATURES]
        doubts = (np.log(_TEMPERATURES) / self.temperature_doubt) ** 2 / 2
        return float(_TEMPERATURES[np.argmin(losses + doubts)])

    def _at_their_best(self, answers: np.ndarray) -> np.ndarray:
        """Each row's loss at the best temperature, so that no contender wins by hedging alone."""
        weights, answers = self.shares.max(axis=1), answers.astype(float)
        tried = (weights * self._losses(self.task.tempered(answers, t)) for t in _TEMPERATURES[::4])
        return min(tried, key=np.sum)

    def _losses(self, answers: np.ndarray) -> np.ndarray:
        # Where a mark is unknown, the model is taken to be right.
        marks = np.where(self.task.is_known(self.targets), self.marks, answers > np.log(0.5))
        return -self.task.log_chances(answers, marks)

    def winners(self, contenders: Sequence[Contender]) -> tuple[Contender, np.ndarray]:
        """The first stays, unless another is better.

        With the winner come each row's answers by whichever the other folds would have chosen.
        """
        losses = np.stack([self._at_their_best(contender.answers) for contender in contenders])

        def best(rows: np.ndarray) -> Contender:
            def macro_f1(contender: Contender) -> float:
                return self.task.score(self.rows.labels[rows], contender.answers[rows])["macro_f1"]

            gains = (losses[0] - losses)[:, rows]
            leads = gains.mean(axis=1) - _MARGIN * gains.std(axis=1) / np.sqrt(rows.sum())
            ranked = [contenders[at] for at in np.argsort(-gains.mean(axis=1)) if leads[at] > 0]
            return next(
                (c for c in ranked if macro_f1(c) >= macro_f1(contenders[0])), contenders[0]
            )

        answers = left_out(self.folds, lambda others, rows: best(others).answers[rows])
        return best(np.ones(len(self.rows), bool)), answers
