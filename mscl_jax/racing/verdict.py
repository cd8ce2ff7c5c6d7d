"""From a race's best mix to a saved model, its forecast and its scores on the targets."""

import contextlib
import dataclasses
import time
from pathlib import Path
from typing import Any, NotRequired, TypedDict

import numpy as np

from mscl_jax.core import deadline
from mscl_jax.fitting.fitted import Fitted
from mscl_jax.fitting.results import Results
from mscl_jax.models.cards import Estimate, Evidence, Grouping
from mscl_jax.models.ensemble import Ensemble
from mscl_jax.models.evaluation import score_and_calibrate
from mscl_jax.models.known_words import KnownWords
from mscl_jax.models.novelty import Novelty
from mscl_jax.models.predictor import Predictor
from mscl_jax.models.stored import StoredModel, reading_of
from mscl_jax.models.training_record import TrainingRecord
from mscl_jax.racing.choosing import Judge, Mix
from mscl_jax.racing.entries import Entry, speeds_of
from mscl_jax.racing.forecast import StandardErrors, standard_errors
from mscl_jax.racing.trials import Trials
from mscl_jax.runs.recipes import recipe_of

_FIRST_CHUNK, _CHUNK_TEXTS = 64, 1024


class Member(TypedDict):
    name: str
    weight: float
    rows: int
    models: int  # If there are several, each learnt from all the folds but one.
    settings: dict[str, Any]  # What the race chose for that candidate.


class Chosen(TypedDict):
    name: str
    members: list[Member]


class RaceResults(Results):
    """Its `validation` is of the left-out rows."""

    chosen: Chosen
    candidates: list[dict[str, Any]]
    estimate: Estimate
    left_out: dict[str, dict[str, float]]  # The metric by domain: the model's, and each baseline's.
    standard_errors: NotRequired[StandardErrors]  # A race of version 1 has none.
    grouping: Grouping
    notes: list[str]
    budget_seconds: float
    seconds: float
    is_finished: bool


def _logits(mix: Mix, at: np.ndarray) -> np.ndarray:
    """As its model's own temperature meets them. That takes the place of a lone member's."""
    return mix.logits(at) if speeds_of(mix.members)[1:] else mix.members[0].logits[at]


@dataclasses.dataclass(frozen=True)
class Winner:
    """Its entries are copies, so they stay as they were when it won."""

    mix: Mix
    finalists: list[Entry]
    rows: np.ndarray  # Of the judged rows, those that it won on.
    fitted: Fitted[StoredModel]

    @classmethod
    def of(
        cls, mix: Mix, finalists: list[Entry], rows: np.ndarray, judge: Judge, trials: Trials
    ) -> "Winner":
        sources = judge.sources
        members = [
            dataclasses.replace(
                trials.model(entry.config, share),
                temperature=temperature,
                held_out=None,
                recipe=recipe_of(entry.config),
                known_words=None,
                novelty=None,
                set_cuts=(),
                profile=None,
                training_record=TrainingRecord.of(sources.trained_on(share)),
                **reading_of(entry.config.data, sources.rows),
            )
            for entry, temperature in zip(mix.members, mix.temperatures, strict=True)
            for share in entry.shares
        ]
        weights = [
            weight / len(entry.shares)
            for entry, weight in zip(mix.members, mix.weights, strict=True)
            for _ in entry.shares
        ]
        model = Ensemble.of(members, weights) if members[1:] else members[0]
        logits = _logits(mix, fair := sources.fair(rows))
        validated = score_and_calibrate(
            sources.task, sources.judged[fair], sources.task.log_probabilities(logits)
        )
        is_unseen = sources.grouping == Grouping.DOMAINS
        evidence = Evidence(is_calibrated_on_unseen=is_unseen, grouping=sources.grouping)
        trained = sources.rows[np.arange(max(entry.rows for entry in mix.members))]
        model = dataclasses.replace(
            model,
            known_words=KnownWords.of(trained),
            novelty=Novelty.of(trained),
            evidence=evidence,
        )
        frozen = dataclasses.replace(mix, members=tuple(map(dataclasses.replace, mix.members)))
        return cls(
            frozen,
            [*map(dataclasses.replace, finalists)],
            rows,
            Fitted.calibrating(model, 0, 0, validated),
        )

    @property
    def model(self) -> StoredModel:
        return self.fitted.bundle

    def without_weights(self) -> "Winner":
        fitted = dataclasses.replace(self.fitted, bundle=self.model.without_weights())
        return dataclasses.replace(self, fitted=fitted)

    @property
    def chosen(self) -> Chosen:
        members = [
            Member(
                name=entry.name,
                weight=weight,
                rows=entry.rows,
                models=len(entry.shares),
                settings=entry.settings,
            )
            for entry, weight in zip(self.mix.members, self.mix.weights, strict=True)
        ]
        return {"name": " + ".join(member["name"] for member in members), "members": members}

    def places(self, trials: Trials) -> set[Path]:
        return {trials.place(e.config, share) for e in self.mix.members for share in e.shares}

    def left_out_answers(self) -> np.ndarray:
        """Calibrated log-probabilities, each by models that never saw the row's domain."""
        logits = _logits(self.mix, self.rows)
        return self.model.task.log_probabilities(logits / self.model.temperature)

    def left_out_scores(self, judge: Judge) -> tuple[dict[str, float], StandardErrors]:
        """By domain, of a choice that the domain had no part in."""
        answered = judge.cross_validated_logits(self.finalists, self.rows), judge.metric, self.rows
        return judge.sources.scores(*answered), standard_errors(judge.sources, *answered)


def answer_in_time(
    model: Predictor, texts: np.ndarray, seconds: float
) -> tuple[np.ndarray, np.ndarray]:
    """Rows and their log-probabilities. If the time runs out, those are a random sample."""
    order, due = np.random.default_rng(0).permutation(len(texts)), time.monotonic() + seconds
    first, *later = np.split(order, range(_FIRST_CHUNK, len(order), _CHUNK_TEXTS))
    parts = [model.predict(texts[first]).log_probabilities]
    with contextlib.suppress(deadline.OutOfTime), deadline.limited_to(due - time.monotonic()):
        for chunk in later:
            parts.append(model.predict(texts[chunk]).log_probabilities)
    answers = np.concatenate(parts)
    return order[: len(answers)], answers
