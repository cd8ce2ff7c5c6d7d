"""Adds labels to a model. Each gets a detector, and the old labels keep their odds."""

import dataclasses

import numpy as np

from mscl_jax.core.errors import listed, require
from mscl_jax.data.examples import Examples
from mscl_jax.data.labels import names_in
from mscl_jax.models.stored import StoredModel
from mscl_jax.networks.tasks.multi_label import MultiLabel
from mscl_jax.updating.corrections import Clues
from mscl_jax.updating.judging import folds_of, left_out

_LEAST_OTHERS, _MOST_BORROWED = 20, 300
# In standard deviations of the other rows' scores: how high a score gets the label at the latest,
# the same for a label with a single example, and how fast its logit then rises.
_CUT, _SINGLE_CUT, _SLOPE = 2.0, 3.0, 3.0
_LEAST_LIKENESS = 0.06  # Of a single example's own score. One shared word may give less.


def with_new_labels(
    model: StoredModel, names: list[str], rows: Examples, old: Examples
) -> tuple[StoredModel, np.ndarray]:
    """With it come those labels' logits for the rows, each while its fold was left out."""
    count = len(rows)
    if sum(set(names).isdisjoint(names_in(label)) for label in rows.labels) < _LEAST_OTHERS:
        # Only then, or the detector would learn to tell the new domain from the old.
        rows += old[np.random.default_rng(0).permutation(len(old))[:_MOST_BORROWED]]
    marks = np.array([[name in names_in(label) for name in names] for label in rows.labels])
    require(
        (~marks).sum(axis=0).min() >= _LEAST_OTHERS,
        f"To learn {listed(names)}, the model must also see {_LEAST_OTHERS} texts with other "
        "labels. Add such rows, or give the old table as --data.",
    )
    detectors, known = MultiLabel(tuple(names), ()), model.task.labels
    clues = Clues.of(model.task, rows.texts, model.predict(rows.texts))
    shares = len(rows) / 2 / np.where(marks, marks.sum(axis=0), (~marks).sum(axis=0))
    start = np.zeros((len(known), len(names)))

    def answer(trained: np.ndarray, asked: np.ndarray) -> np.ndarray:
        weights = clues.solved(detectors, trained, marks, shares, start)
        logits = clues.logits(weights, np.ones(len(rows), bool))
        return logits[asked] - logits[~marks.any(axis=1)].mean(axis=0)

    everything = np.ones(len(rows), bool)
    weights = clues.solved(detectors, everything, marks, shares, start)
    whole, unseen = clues.logits(weights, everything), left_out(folds_of(rows), answer)
    cuts, slopes = np.array(list(map(_cut_and_slope, unseen.T, whole.T, marks.T))).T
    kernel = np.hstack([np.eye(len(weights["kernel"]), len(known)), weights["kernel"] * slopes])
    usual = whole[~marks.any(axis=1)].mean(axis=0)
    bias = np.append(np.zeros(len(known)), (weights["bias"] - usual - cuts) * slopes)

    order = np.argsort(labels := np.array([*known, *names], object))
    thresholds = np.array([*model.task.thresholds, *[0.5] * len(names)])
    task = dataclasses.replace(
        model.task,
        labels=tuple(labels[order]),
        thresholds=tuple(thresholds[order].tolist()) if model.task.thresholds else (),
    )
    maps = {"kernel": kernel[:, order].astype(np.float32), "bias": bias[order]}
    return clues.model(model, task, maps), ((unseen - cuts) * slopes)[:count]


def _cut_and_slope(unseen: np.ndarray, whole: np.ndarray, has: np.ndarray) -> tuple[float, float]:
    """A few examples give a text that they lack a low score, so the cut follows left-out rows."""
    if has.sum() == 1:  # No fold could both learn it and try it.
        least = _LEAST_LIKENESS * (whole[has].mean() - whole[~has].mean()) / _SINGLE_CUT
        spread = max(whole[~has].std(), unseen[~has].std(), least) + 1e-3
        return _SINGLE_CUT * spread, _SLOPE / spread
    spread, gap = unseen[~has].std() + 1e-3, max(unseen[has].mean(), 1e-3)
    likeliest = gap / 2 + spread**2 / gap * np.log((~has).sum() / has.sum())
    return min(likeliest, max(gap / 2, _CUT * spread)), _SLOPE / spread
