"""Scores a model on labelled examples, domain by domain."""

from typing import Any

import numpy as np

from mscl_jax.architectures.config import DomainChoice
from mscl_jax.data.examples import Examples, to_ids
from mscl_jax.inference.bundle import Bundle
from mscl_jax.inference.calibration import fit_temperature, rescale
from mscl_jax.inference.domain_choice import least_entropy
from mscl_jax.inference.metrics import score


def _score(bundle: Bundle, labels: np.ndarray, log_probabilities: np.ndarray) -> dict[str, Any]:
    return score(labels, log_probabilities, bundle.model.task, bundle.positive_label)


def _predict_by_domain(bundle: Bundle, examples: Examples) -> np.ndarray:
    """Where `cond` picks one encoder for a set of texts, each domain is a set."""
    candidates = bundle.candidates(examples.texts)
    predicted = np.empty_like(candidates[0])
    for rows in examples.domain_rows().values():
        predicted[rows] = bundle.decide(candidates[:, rows])
    return predicted


def score_all(bundle: Bundle, examples: Examples, threshold: float = 0.0) -> dict[str, Any]:
    """The scores over all the rows, with each domain's under `domains`."""
    return _score_parts(bundle, examples, _predict_by_domain(bundle, examples), threshold)


def score_validation(bundle: Bundle, validation: Examples) -> dict[str, Any]:
    """`score_all`, and from the same pass the `temperature` that would calibrate the model."""
    predicted = _predict_by_domain(bundle, validation)
    factor = fit_temperature(predicted, to_ids(validation.labels, bundle.model.task.labels))
    scores = _score_parts(bundle, validation, predicted)
    return scores | {"temperature": bundle.temperature * factor}


def _score_parts(
    bundle: Bundle, examples: Examples, predicted: np.ndarray, threshold: float = 0.0
) -> dict[str, Any]:
    def scores(rows: np.ndarray | slice) -> dict[str, Any]:
        labels, ours = examples.labels[rows], predicted[rows]
        if not threshold:
            return _score(bundle, labels, ours)
        sure = np.exp(ours.max(axis=1)) >= threshold
        accuracy = _score(bundle, labels[sure], ours[sure])["accuracy"] if sure.any() else None
        abstaining = {"coverage": float(sure.mean()), "covered_accuracy": accuracy}
        return _score(bundle, labels, ours) | abstaining

    domains = {name: scores(rows) for name, rows in examples.domain_rows().items()}
    return scores(slice(None)) | {"domains": domains}


def score_domains(bundle: Bundle, examples: Examples) -> dict[str, Any]:
    """Each domain's scores over all its rows, with its test rows' under `test_split`."""
    results = {}
    for name, part in examples.by_domain().items():
        candidates, is_test = bundle.candidates(part.texts), part.splits == "test"
        predicted = bundle.decide(candidates)
        test = _score(bundle, part.labels[is_test], predicted[is_test]) if is_test.any() else None
        results[name] = _score(bundle, part.labels, predicted) | {"test_split": test}
        if len(candidates) > 1:
            results[name]["domain_choices"] = _score_choices(bundle, part.labels, candidates)
    return results


def _score_choices(bundle: Bundle, labels: np.ndarray, candidates: np.ndarray) -> dict[str, Any]:
    """Each way to pick a private encoder. The oracle reads the labels, so it is no real result."""
    encoders = zip(bundle.model.task.domains, candidates, strict=True)

    def scores(predicted: np.ndarray) -> dict[str, Any]:
        return _score(bundle, labels, rescale(predicted, bundle.temperature))

    fixed = {domain: scores(candidate) for domain, candidate in encoders}
    rules = {str(rule): scores(least_entropy(candidates, rule)) for rule in DomainChoice}
    oracle = max(fixed.values(), key=lambda scores: scores["accuracy"])
    return rules | {"oracle": oracle, "fixed": fixed}
