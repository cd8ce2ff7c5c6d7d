"""All that can be said of a model on a file: scores where it has labels, and estimates for all."""

import dataclasses
import logging
from typing import Any

import numpy as np

from mscl_jax.core.errors import require
from mscl_jax.data.examples import Examples
from mscl_jax.data.labels import count_names
from mscl_jax.data.texts import copy_key
from mscl_jax.models.estimating import picking
from mscl_jax.models.estimating.estimates import estimate, estimate_from_sample
from mscl_jax.models.input_tables import InputRows
from mscl_jax.models.intervals import label_scores, score_intervals, share_interval
from mscl_jax.models.label_shift import Adapting
from mscl_jax.models.stored import StoredModel
from mscl_jax.networks.tasks.base import Task
from mscl_jax.reading.partly_labelled import is_labelled

_logger = logging.getLogger(__name__)
_MOST_WITH_INTERVALS = 100  # Domains. Each one's are resampled.
Assessment = dict[str, Any]  # What `evaluate --json` prints.


def assess(
    model: StoredModel, rows: InputRows, threshold: float = 0.0, adapts: bool = False
) -> Assessment:
    """Rows that the model has trained on are left out."""
    require(0 <= threshold <= 1, "The threshold must be from 0 to 1.")
    task, adapting = model.task, Adapting.of(model) if adapts else None
    _check_labels(set(count_names(rows.examples.labels)), task)
    is_new = _unseen(model, rows.examples)
    examples, has_label = rows.examples[is_new], is_labelled(rows.examples)[is_new]
    sets = list(examples.domain_rows().values())
    plain = model.predict(examples.texts, sets).log_probabilities
    answers = adapting.adapted(plain, sets) if adapting else plain

    given, labelled = task.given(answers), examples[has_label]
    found: Assessment = {"n": 0, "domains": {}}
    if len(labelled):
        found = _scores(task, labelled, answers[has_label], threshold)
    if rows.chances is not None and len(labelled):
        chances = rows.chances[is_new][has_label]
        found["estimate"] = estimate_from_sample(task, given[has_label], labelled.labels, chances)
    else:
        labels = dict(zip(np.flatnonzero(has_label).tolist(), labelled.labels, strict=True))
        found["estimate"] = estimate(task, model.held_out, plain, given, labels)
    found["were_picked"] = rows.chances is not None
    found["trained_on"] = int((~is_new).sum()) or (0 if model.trained_on.is_whole else None)
    return found | ({"saw_target_text": True} if adapts else {})


def pick_rows(
    model: StoredModel, examples: Examples, count: int, seed: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """Which of the rows that have no label to give one, and the chance that each had."""
    new = np.flatnonzero(_unseen(model, examples))
    is_open = ~is_labelled(examples[new])
    require(
        0 < count <= is_open.sum(),
        f"{is_open.sum()} new rows have no label, so {count} cannot be picked.",
    )
    answers = model.predict(examples.texts[new], examples[new].domain_rows().values())
    rows, chances = picking.pick(model.task, answers.log_probabilities, is_open, count, seed)
    return new[rows], chances


def with_labels(examples: Examples, labelled: Examples) -> Examples:
    """Each of those labels goes to one row that has its text, and no label yet."""
    open_rows: dict[bytes, list[int]] = {}
    for row in np.flatnonzero(~is_labelled(examples)).tolist():
        open_rows.setdefault(copy_key(examples.texts[row]), []).append(row)
    labels, labelled = examples.labels.copy(), labelled[is_labelled(labelled)]
    for text, label, place in zip(labelled.texts, labelled.labels, labelled.places, strict=True):
        rows = open_rows.get(copy_key(text), [])
        require(bool(rows), f"{place}: no unlabelled row of the input has this text. Restore it.")
        labels[rows.pop(0)] = label
    return dataclasses.replace(examples, labels=labels)


def warn_if_unrecorded(model: StoredModel) -> None:
    if not model.trained_on.is_whole:
        _logger.warning(
            "This model has no whole record of its training texts, so none can be left out here. "
            "Give only rows that it has not trained on."
        )


def _unseen(model: StoredModel, examples: Examples) -> np.ndarray:
    warn_if_unrecorded(model)
    is_trained = model.trained_on.holds(examples.texts)
    require(
        not is_trained.all(),
        f"The model has trained on all {len(examples)} of these texts, so a score on them would "
        "flatter it. Give other labelled rows.",
    )
    return ~is_trained


def _check_labels(found: set[str], task: Task) -> None:
    unknown = sorted(found - set(task.labels))[:20]
    require(
        not found or not found.isdisjoint(task.labels),
        f"The model knows none of the labels {unknown}. Its own are {sorted(task.labels)[:20]}. If "
        "that column holds something else, give --label-column=none.",
    )
    if unknown:
        _logger.warning("The model lacks the labels %s, so those texts count as errors.", unknown)


def _scores(task: Task, examples: Examples, answers: np.ndarray, threshold: float) -> Assessment:
    def of_rows(rows: np.ndarray | slice, with_intervals: bool = True) -> Assessment:
        labels, ours = examples.labels[rows], answers[rows]
        scores = task.score(labels, ours)
        intervals = score_intervals(task, labels, ours, scores) if with_intervals else {}
        if threshold:
            sure = task.decide(ours)[1] >= threshold
            scores["coverage"], scores["covered_accuracy"] = float(sure.mean()), None
            intervals["coverage"] = share_interval(sure.mean(), len(sure))
            if sure.any():
                scores["covered_accuracy"] = right = task.score(labels[sure], ours[sure])[
                    "accuracy"
                ]
                intervals["covered_accuracy"] = share_interval(right, sure.sum())
        return {**scores, "intervals": intervals}

    def of_parts(names: np.ndarray) -> Assessment:
        parts = dataclasses.replace(examples, domains=names).domain_rows()
        largest = sorted(parts, key=lambda name: -len(parts[name]))[:_MOST_WITH_INTERVALS]
        return {name: of_rows(rows, name in largest) for name, rows in parts.items()}

    found = of_rows(slice(None)) | {"domains": of_parts(examples.domains)}
    if any(examples.splits):
        found["splits"] = of_parts(np.where(examples.splits == "", "unmarked", examples.splits))
    return found | {"labels": label_scores(task, examples.labels, answers)}
