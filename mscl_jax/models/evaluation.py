"""Scores a predictor on labelled examples, domain by domain."""

from typing import NamedTuple, NotRequired

import numpy as np

from mscl_jax.data.examples import Examples
from mscl_jax.models.calibration import fit_temperature
from mscl_jax.models.held_out import HeldOutAnswers
from mscl_jax.models.label_shift import Profile, profile_of
from mscl_jax.models.prediction_sets import fit_cuts
from mscl_jax.models.predictor import Predictor
from mscl_jax.networks.tasks.base import Scores, Task


class DomainScores(Scores):
    """Over all of a domain's rows."""

    test_split: Scores | None
    domain_choices: NotRequired[dict[str, Scores | dict[str, Scores]]]


class OverallScores(Scores):
    domains: dict[str, Scores]
    temperature: NotRequired[float]  # The one that would calibrate the model on these rows.
    thresholds: NotRequired[list[float]]  # And those that would then suit them best.
    profile: NotRequired[Profile | None]  # And its answers would then be these,
    set_cuts: NotRequired[list[float]]  # with these cuts for prediction sets.


class Validated(NamedTuple):
    scores: OverallScores
    answers: HeldOutAnswers  # Once calibrated.


def _predict(predictor: Predictor, examples: Examples) -> np.ndarray:
    return predictor.predict(examples.texts, examples.domain_rows().values()).log_probabilities


def score_all(predictor: Predictor, examples: Examples) -> OverallScores:
    return _score_parts(predictor.task, examples, _predict(predictor, examples))


def score_validation(predictor: Predictor, validation: Examples) -> Validated:
    """`score_all` for a model not yet calibrated, and from the same pass its temperature."""
    return score_and_calibrate(predictor.task, validation, _predict(predictor, validation))


def score_and_calibrate(task: Task, validation: Examples, predicted: np.ndarray) -> Validated:
    targets = task.encode(validation.labels)
    task = task.with_fitted_thresholds(predicted, targets)
    scores = _score_parts(task, validation, predicted)
    scores["temperature"] = temperature = fit_temperature(task, predicted, targets)
    scores["profile"] = profile_of(task, tempered := task.tempered(predicted, temperature), targets)
    scores["set_cuts"] = fit_cuts(task, tempered, targets)
    if task.thresholds:
        scores["thresholds"] = np.exp(task.tempered(np.log(task.thresholds), temperature)).tolist()
    return Validated(scores, HeldOutAnswers.of(tempered, targets, validation.domains))


def _score_parts(task: Task, examples: Examples, predicted: np.ndarray) -> OverallScores:
    parts, labels = examples.domain_rows(), examples.labels
    domains = {name: task.score(labels[rows], predicted[rows]) for name, rows in parts.items()}
    return {**task.score(labels, predicted), "domains": domains}


def score_domains(predictor: Predictor, examples: Examples) -> dict[str, DomainScores]:
    return {name: _score_domain(predictor, part) for name, part in examples.by_domain().items()}


def domain_scores(task: Task, part: Examples, predicted: np.ndarray) -> DomainScores:
    is_test = part.splits == "test"
    test = task.score(part.labels[is_test], predicted[is_test]) if is_test.any() else None
    return {**task.score(part.labels, predicted), "test_split": test}


def _score_domain(predictor: Predictor, part: Examples) -> DomainScores:
    task, predicted = predictor.task, predictor.predict(part.texts)
    scores = domain_scores(task, part, predicted.log_probabilities)
    if predicted.by_part:
        rules, fixed = (
            {name: task.score(part.labels, values) for name, values in alternatives.items()}
            for alternatives in [predicted.by_rule, predicted.by_part]
        )
        # The oracle reads the labels, so it is no real result.
        oracle = max(fixed.values(), key=lambda scores: scores["accuracy"])
        scores["domain_choices"] = {**rules, "oracle": oracle, "fixed": fixed}
    return scores
