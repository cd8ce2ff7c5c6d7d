"""Fits a linear model on n-grams at once: by counting, or as a support vector machine."""

import warnings

import numpy as np

from mscl_jax.config.root import Config
from mscl_jax.core import deadline
from mscl_jax.core.errors import require
from mscl_jax.core.progress import tracked
from mscl_jax.data.examples import Examples, to_ids
from mscl_jax.data.ngram_hashing import NgramTokenizer
from mscl_jax.data.sampling import Balance
from mscl_jax.encoders.config import NgramConfig, NgramTraining
from mscl_jax.models.linear import IDF, LinearModel, count_rows, presence, tf_idf
from mscl_jax.networks.tasks.base import Task
from mscl_jax.objectives.class_weights import class_weights

_MOST_WEIGHTS = 2**28  # A gigabyte, and fitting holds several such tables.


def fit_linear(
    config: Config, task: Task, tokenizer: NgramTokenizer, train: Examples
) -> LinearModel:
    require(
        tokenizer.buckets * len(task.labels) <= _MOST_WEIGHTS,
        f"With {len(task.labels)} labels, ngrams.buckets can be at most "
        f"{_MOST_WEIGHTS // len(task.labels)}.",
    )
    fit = _count if config.ngrams.training == NgramTraining.COUNTING else _solve
    return fit(config.ngrams, task, tokenizer, train.texts, *marks_and_shares(config, task, train))


def marks_and_shares(config: Config, task: Task, train: Examples) -> tuple[np.ndarray, np.ndarray]:
    """For each row and label: whether the row has it, and how much it counts for or against it."""
    targets, weights = task.encode(train.labels), train.weights.astype(np.float64)
    for rows in Balance(config.train.balance).groups(targets, to_ids(train.domains, task.domains)):
        weights[rows] /= len(rows)
    marks, shares = (
        task.marks(targets),
        np.tile(weights[:, None] / weights.mean(), len(task.labels)),
    )
    if config.train.class_weights:
        by_class = class_weights(config.train.class_weights, task, train.labels)
        shares *= np.where(marks, by_class, 1) if task.is_multi_label else by_class[targets, None]
    return marks, shares * task.is_known(targets)


def _count(
    config: NgramConfig,
    task: Task,
    tokenizer: NgramTokenizer,
    texts: np.ndarray,
    marks: np.ndarray,
    shares: np.ndarray,
) -> LinearModel:
    """Multinomial naive Bayes. With several labels, each is set against the texts without it."""
    from scipy.sparse import csr_array

    sides = np.hstack([marks * shares, *[~marks * shares] * task.is_multi_label])
    counts, start = np.zeros((tokenizer.buckets, sides.shape[1]), np.float32), 0
    for rows in count_rows(tokenizer, tracked(texts, "Counting", len(texts))):
        found = (csr_array(sides[start : start + rows.shape[0]].T) @ presence(rows)).tocoo()
        counts[found.col, found.row] += found.data
        start += rows.shape[0]
    is_seen = counts.any(axis=1, keepdims=True)
    counts += config.smoothing * is_seen
    # An n-gram that no text had would otherwise speak for the label with the least text.
    weights = np.log(
        np.where(is_seen, counts / np.maximum(counts.sum(axis=0, dtype=float), 1e-9), 1)
    )
    both = np.vstack([weights, np.log(sides.sum(axis=0) + 1)])
    both = np.subtract(*np.hsplit(both, 2)) if task.is_multi_label else both
    if not task.is_multi_label:
        both -= both.mean(axis=1, keepdims=True)
    return LinearModel.of(task, tokenizer, both[:-1], bias=both[-1])


def _solve(
    config: NgramConfig,
    task: Task,
    tokenizer: NgramTokenizer,
    texts: np.ndarray,
    marks: np.ndarray,
    shares: np.ndarray,
) -> LinearModel:
    """One machine for each label, against the rest. Two labels need only one."""
    from scipy import sparse
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.svm import LinearSVC

    counts = sparse.vstack([*count_rows(tokenizer, tracked(texts, "Counting", len(texts)))], "csr")
    holders = np.bincount(counts.indices, minlength=tokenizer.buckets)
    idf = (holders > 0) * (1 + np.log((1 + len(texts)) / (1 + holders)))
    features = tf_idf(counts, idf, tokenizer.first_word_id).astype(np.float64)

    def solve(column: int) -> np.ndarray:
        deadline.check()
        truth, is_used = marks[:, column], shares[:, column] > 0
        if len(set(truth[is_used])) < 2:
            return np.append(np.zeros(tokenizer.buckets), 1 if truth[is_used].all() else -1)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            machine = LinearSVC(C=config.cost, dual=True, tol=1e-2, random_state=0)
            machine.fit(features, truth, shares[:, column])
        return np.append(machine.coef_[0], machine.intercept_)

    if len(task.labels) == 2 and not task.is_multi_label:
        both = solve(1)[:, None] * [-1, 1]
    else:
        both = np.stack([solve(column) for column in range(len(task.labels))], axis=1)
    return LinearModel.of(task, tokenizer, both[:-1], bias=both[-1], **{IDF: idf})
