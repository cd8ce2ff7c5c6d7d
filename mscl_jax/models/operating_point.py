"""The probability from which one label is given, so that it is right as often as a user asks."""

import dataclasses
from typing import TYPE_CHECKING, TypedDict

import numpy as np

from mscl_jax.core.errors import UserError, require, unknown
from mscl_jax.data.names import tidy_name
from mscl_jax.models.held_out import ADDING_A_RECORD
from mscl_jax.models.intervals import wilson

if TYPE_CHECKING:
    from mscl_jax.models.stored import StoredModel

_THRESHOLDS = np.unique((1 / (1 + np.exp(-np.linspace(-5, 9, 561)))).round(5))
_LEAST_GIVEN, _LEAST_GIVEN_IN_A_DOMAIN = 20, 5
# Rows of the model's own sources are easier than a new domain's, so fewer errors are allowed there.
_ERRORS_ALLOWED_AT_HOME = 0.5


class OperatingPoint(TypedDict):
    label: str
    min_precision: float
    threshold: float
    precision: float  # These are of the held-out rows.
    recall: float
    worst_domain: str
    worst_precision: float | None
    is_of_unseen_domains: bool


def with_min_precision(model: "StoredModel", least: float, label: str = "") -> "StoredModel":
    """By default for its positive label. Its evidence says what the threshold did."""
    point, task = _fit(model, least, tidy_name(label) or model.task.positive_label), model.task
    others = (task.thresholds or [0.5] * len(task.labels)) if task.is_multi_label else ()
    thresholds = np.array(others or np.zeros(len(task.labels)))
    thresholds[task.labels.index(point["label"])] = point["threshold"]
    task = dataclasses.replace(
        task, thresholds=tuple(thresholds.tolist()), positive_label=point["label"]
    )
    evidence = dataclasses.replace(model.evidence, operating_point=point)
    return dataclasses.replace(model.with_task(task), evidence=evidence)


def _fit(model: "StoredModel", least: float, label: str | None) -> OperatingPoint:
    task, held_out, is_unseen = model.task, model.held_out, model.evidence.is_calibrated_on_unseen
    require(0 < least < 1, "The least precision must lie between 0 and 1, as 0.9 does.")
    if not label:
        raise UserError("A least precision is for one label. Name it in --positive-label.")
    if label not in task.labels:
        raise unknown("positive label", label, task.labels)
    if not held_out:
        raise UserError(
            "This model has no record of its answers on labelled texts, which a least precision "
            f"needs. {ADDING_A_RECORD}."
        )
    column = task.labels.index(label)
    held_out = held_out[task.is_known(held_out.targets)[:, column]]
    is_positive = task.marks(held_out.targets)[:, column]
    names, domains = np.unique(held_out.domains, return_inverse=True)
    passed = _THRESHOLDS.searchsorted(np.exp(held_out.log_probabilities[:, column]), "right")
    given, hits = (
        _counts_above(passed[rows], domains[rows], len(names))
        for rows in [np.ones_like(is_positive), is_positive]
    )
    floors = np.where(given.sum(axis=0) >= _LEAST_GIVEN, _precision_floors(given, hits), 0)
    floors = floors if is_unseen else 1 - (1 - floors) / _ERRORS_ALLOWED_AT_HOME
    if not (floors >= least).any():
        best = np.floor(100 * floors.max()) / 100
        raise UserError(
            f"A precision of {least:g} for {label!r} cannot be promised on a new domain. The "
            f"model's held-out rows, of which {is_positive.sum()} have that label, support "
            f"{f'{best:g} at most' if best > 0 else 'no promise'}. Ask for less, or train on more "
            "rows of that label."
        )
    at = int(np.argmax(floors >= least))
    is_judged = given[:, at] >= _LEAST_GIVEN_IN_A_DOMAIN
    precisions = np.where(is_judged, hits[:, at] / np.maximum(given[:, at], 1), np.inf)
    has_worst = len(names) > 1 and is_judged.any()
    return OperatingPoint(
        label=label,
        min_precision=least,
        threshold=float(_THRESHOLDS[at]),
        precision=float(hits[:, at].sum() / given[:, at].sum()),
        recall=float(hits[:, at].sum() / is_positive.sum()),
        worst_domain=str(names[precisions.argmin()]) if has_worst else "",
        worst_precision=float(precisions.min()) if has_worst else None,
        is_of_unseen_domains=is_unseen,
    )


def _counts_above(passed: np.ndarray, domains: np.ndarray, count: int) -> np.ndarray:
    """[domains, thresholds], from the number of thresholds that each row has passed."""
    table = np.zeros((count, len(_THRESHOLDS) + 1))
    np.add.at(table, (domains, passed), 1)
    return table[:, :0:-1].cumsum(axis=1)[:, ::-1]


def _precision_floors(given: np.ndarray, hits: np.ndarray) -> np.ndarray:
    """Lower bounds of the pooled precision. Where domains differ, their rows count for less."""
    total, count = np.maximum(given.sum(axis=0), 1), len(given)
    precision = hits.sum(axis=0) / total
    by_domains = ((hits - precision * given) ** 2).sum(axis=0) * count / max(count - 1, 1)
    by_rows = np.maximum(total * precision * (1 - precision), 1e-9)
    return wilson(precision, total / np.maximum(by_domains / by_rows, 1))[0]


def describe_point(point: OperatingPoint) -> str:
    rows = "left-out domains" if point["is_of_unseen_domains"] else "other rows of its own sources"
    words = (
        f"For a precision of {point['min_precision']:g}, it gives {point['label']!r} from a "
        f"probability of {point['threshold']:g}. On {rows}, that was right "
        f"{point['precision']:.1%} of the time, and found {point['recall']:.1%} of such texts."
    )
    if point["worst_precision"] is None:
        return words
    name = f", {point['worst_domain']}," if point["worst_domain"] else ""
    return f"{words} In the worst domain{name} its precision was {point['worst_precision']:.1%}."
