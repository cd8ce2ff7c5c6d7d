"""The source rows of a race, and the folds that are left out in turn."""

import dataclasses
import functools
import math
from collections.abc import Callable, Container
from typing import NamedTuple

import numpy as np

from mscl_jax.core.errors import UserError
from mscl_jax.data.examples import Examples
from mscl_jax.data.labels import Label, LabelSet, count_names, names_in, rarest_labels
from mscl_jax.data.splits import Splits
from mscl_jax.data.texts import copy_key, text_key
from mscl_jax.models.cards import Grouping
from mscl_jax.networks.tasks.base import Task, metric_of
from mscl_jax.networks.tasks.single_label import SingleLabel
from mscl_jax.racing.ordering import Order

_MOST_SINGLE_DOMAINS, _FOLDS = 4, 3
_MOST_JUDGED, _MOST_JUDGED_CELLS = 6000, 200_000  # Rows, and rows times labels.
_LEAST_DOMAIN_ROWS = 20  # A smaller domain's own score is mostly chance.
_CLUSTERED_TEXTS, _CLUSTERED_CHARACTERS, _CLUSTERED_WORDS, _TOPICS = 5000, 500, 5000, 20


class Share(NamedTuple):
    """Of the sources: their first rows, perhaps without one fold."""

    rows: int
    fold: int | None = None


@dataclasses.dataclass(frozen=True)
class Sources:
    """The first n rows stand for all, so a larger trial extends a smaller one."""

    task: Task
    rows: Examples  # Each marked as train or validation.
    groups: np.ndarray  # Each row's domain, or what stands for one.
    grouping: Grouping
    order: Order

    @classmethod
    def of(cls, splits: Splits, task: Task, hastens_rare_labels: bool = True) -> "Sources":
        marked = [
            dataclasses.replace(part, splits=np.full(len(part), name, object))
            for name, part in [("train", splits.train), ("validation", splits.validation)]
        ]
        rows, order = Order.of(
            marked[0] + marked[1], hastens_rare_labels and not task.is_multi_label
        )
        makers = {
            Grouping.DOMAINS: lambda: rows.domains,
            Grouping.CLUSTERS: lambda: _numbered("cluster", _clusters(rows)),
            Grouping.RANDOM: lambda: _numbered(
                "part", [text_key(t)[0] % _FOLDS for t in rows.texts]
            ),
        }
        for grouping, make_groups in makers.items():
            if (sources := cls(task, rows, make_groups(), grouping, order))._can_be_judged():
                return sources
        raise UserError(
            f"{len(rows)} rows are too few to leave some out and learn from the rest. Add rows of "
            "each label, or see mscl train --config=few_shot."
        )

    @functools.cached_property
    def folds(self) -> np.ndarray:
        """Each row's fold. Groups are dealt out from the largest, each to the emptiest fold."""
        _, ids, sizes = np.unique(self.groups, return_inverse=True, return_counts=True)
        loads = np.zeros(len(sizes) if len(sizes) <= _MOST_SINGLE_DOMAINS else _FOLDS)
        chosen = np.empty(len(sizes), int)
        for group in np.argsort(-sizes, kind="stable"):
            chosen[group] = loads.argmin()
            loads[chosen[group]] += sizes[group]
        return chosen[ids]

    @property
    def fold_count(self) -> int:
        return int(self.folds.max()) + 1

    @functools.cached_property
    def _learnable_labels(self) -> np.ndarray:
        """Without the labels that only the row's own fold has: the final model will know them."""
        labels, is_trained = self.rows.labels.copy(), self.rows.splits == "train"
        for fold in range(self.fold_count):
            known = count_names(self.rows.labels[is_trained & (self.folds != fold)])
            left_out = labels[self.folds == fold]
            kept = {label: _among(label, known) for label in set(left_out)}
            labels[self.folds == fold] = [kept[label] for label in left_out]
        return labels

    @functools.cached_property
    def is_copied(self) -> np.ndarray:
        """The rows whose text another fold has too, so that it is never really left out."""
        _, texts = np.unique([copy_key(text) for text in self.rows.texts], return_inverse=True)
        pairs = np.unique(texts * self.fold_count + self.folds)
        return np.bincount(pairs // self.fold_count)[texts] > 1

    def _can_be_judged(self) -> bool:
        if self.fold_count < 2 or self.is_copied.mean() > 0.9:
            return False
        is_trained, is_lost = self.rows.splits == "train", ~self._learnable_labels.astype(bool)
        is_lost &= self.rows.labels.astype(bool)
        return all(
            len(set(self.rows.labels[is_trained & (self.folds != fold)])) > 1
            and (self.folds != fold).mean() > 0.1
            and is_lost[self.folds == fold].mean() < 0.5
            for fold in range(self.fold_count)
        )

    @functools.cached_property
    def judged_at(self) -> np.ndarray:
        """The rows that candidates are scored on, each while its fold is left out."""
        is_fair = self._learnable_labels.astype(bool) | self.task.is_multi_label
        most = min(_MOST_JUDGED, max(_MOST_JUDGED_CELLS // len(self.task.labels), 1000))
        return np.flatnonzero(is_fair & ~self.is_copied)[:most]

    @functools.cached_property
    def judged(self) -> Examples:
        rows = dataclasses.replace(self.rows, labels=self._learnable_labels, domains=self.groups)
        return rows[self.judged_at]

    @functools.cached_property
    def targets(self) -> np.ndarray:
        return self.task.encode(self.judged.labels)

    def trained_on(self, share: Share) -> Examples:
        is_trained = (self.rows.splits == "train") & (self.folds != share.fold)
        return self.rows[np.flatnonzero(is_trained[: share.rows])]

    @functools.cached_property
    def rows_for_every_label(self) -> float:
        """So many must be taken for every label to be trained on, whichever fold is left out."""
        firsts: dict[str, dict[int, int]] = {label: {} for label in self.task.labels}
        for row in np.flatnonzero(self.rows.splits == "train").tolist():
            for name in names_in(self.rows.labels[row]):
                firsts[name].setdefault(self.folds[row], row)
        return max([*rows.values(), math.inf, math.inf][1] for rows in firsts.values()) + 1

    def fair(self, at: np.ndarray) -> np.ndarray:
        """Those of the judged rows `at` in which each label has its share of the whole table."""
        return at[self.order.is_fair(self.judged_at[at])]

    def units(self, at: np.ndarray) -> dict[str, np.ndarray]:
        """Where each domain's rows are among the judged rows `at`; or if few, each fold's."""
        domains = self.judged[at].domain_rows()
        large = {name: rows for name, rows in domains.items() if len(rows) >= _LEAST_DOMAIN_ROWS}
        if len(domains) <= self.fold_count:
            return domains
        if len(large) > 1 and sum(map(len, large.values())) > len(at) / 2:
            return large
        folds = self.folds[self.judged_at[at]]
        return {f"fold {fold + 1}": np.flatnonzero(folds == fold) for fold in np.unique(folds)}

    def scorer(
        self, logits: np.ndarray, metric: str, at: np.ndarray
    ) -> Callable[[np.ndarray, np.ndarray | None], float]:
        """It takes places among the answers to the judged rows `at`, and perhaps their weights."""
        answers, labels = self.task.log_probabilities(logits), self.judged.labels[at]
        task = self.task.with_fitted_thresholds(answers, self.targets[at])

        def score(rows: np.ndarray, weights: np.ndarray | None) -> float:
            if isinstance(task, SingleLabel):
                return metric_of(task.tally(labels[rows], answers[rows], weights), metric)
            return metric_of(task.score(labels[rows], answers[rows]), metric)

        return score

    def scores(
        self, logits: np.ndarray, metric: str, at: np.ndarray | None = None
    ) -> dict[str, float]:
        """By domain, for answers to the judged rows `at`, which by default are the first."""
        at = np.arange(len(logits)) if at is None else at
        score, weights = self.scorer(logits, metric, at), self.order.weights(self.judged_at[at])
        return {name: score(rows, weights[rows]) for name, rows in self.units(at).items()}

    def score(self, logits: np.ndarray, metric: str, at: np.ndarray | None = None) -> float:
        return float(np.mean(list(self.scores(logits, metric, at).values())))


def _among(label: Label, known: Container[str]) -> Label:
    names = [name for name in names_in(label) if name in known]
    return LabelSet.of(names, label.unknown) if isinstance(label, LabelSet) else "".join(names)


def _numbered(kind: str, numbers: list[int]) -> np.ndarray:
    return np.array([f"{kind} {number + 1}" for number in numbers], object)


def _clusters(rows: Examples) -> list[int]:
    """By topic. What tells the labels apart is removed first, or each cluster would have one."""
    from sklearn.cluster import KMeans
    from sklearn.decomposition import TruncatedSVD
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.preprocessing import normalize

    texts = [str(text)[:_CLUSTERED_CHARACTERS] for text in rows.texts]
    words = TfidfVectorizer(sublinear_tf=True, min_df=2, max_features=_CLUSTERED_WORDS)
    try:
        counts = words.fit(texts[:_CLUSTERED_TEXTS]).transform(texts)
        topics = TruncatedSVD(min(_TOPICS, counts.shape[1] - 1), random_state=0)
        vectors = normalize(topics.fit(counts[:_CLUSTERED_TEXTS]).transform(counts))
        labels = np.unique(rarest_labels(rows.labels), return_inverse=True)[1]
        means = np.stack([np.bincount(labels, column) for column in vectors.T], axis=1)
        vectors = normalize(vectors - (means / np.bincount(labels)[:, None])[labels])
        return KMeans(_MOST_SINGLE_DOMAINS, n_init=3, random_state=0).fit_predict(vectors).tolist()
    except ValueError:  # There are too few texts or words.
        return [0] * len(rows)
