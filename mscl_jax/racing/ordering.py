"""The order of a race's rows. A trial that cannot afford them all takes the first so many."""

import dataclasses
from typing import Self

import numpy as np

from mscl_jax.data.examples import Examples
from mscl_jax.data.labels import names_in, rarest_labels
from mscl_jax.data.texts import text_key

RARE = 4  # A label is rare if the commonest has more than so many times its rows.


@dataclasses.dataclass(frozen=True)
class Order:
    """Each domain, label and split comes at an even pace, and a rare label at a faster one.

    Otherwise a few hundred rows could neither teach a rare label nor score it.
    """

    depths: np.ndarray  # For each row: the share of those like it that come before it.
    paces: np.ndarray

    @classmethod
    def of(cls, rows: Examples, hastens_rare_labels: bool) -> tuple[Examples, Self]:
        """With the rows in that order. Each label's first training row leads."""
        keys = [text_key(text, "race ").hex() for text in rows.texts]
        rows = rows[np.argsort(keys, kind="stable")]
        labels, strata = rarest_labels(rows.labels), dict[tuple[str, ...], list[int]]()
        for row, key in enumerate(zip(rows.domains, labels, rows.splits, strict=True)):
            strata.setdefault(key, []).append(row)
        depths, paces = np.empty(len(rows)), np.ones(len(rows))
        for members in strata.values():
            depths[members] = np.arange(len(members)) / len(members)
        if hastens_rare_labels:
            _, ids, counts = np.unique(labels, return_inverse=True, return_counts=True)
            paces = np.maximum(counts.max() / RARE / counts, 1)[ids]
        ranks, backwards = depths / paces, np.argsort(rows.splits == "train", kind="stable")
        ranks[list({n: row for row in backwards for n in names_in(rows.labels[row])}.values())] = -1
        at = np.argsort(ranks, kind="stable")
        return rows[at], cls(np.where(ranks < 0, 0, depths)[at], paces[at])

    def _depth_reached(self, last: int) -> float:
        """By the common labels, in the rows up to that one."""
        is_whole = last == len(self.depths) - 1
        return 1.0 if is_whole else max(self.depths[last] / self.paces[last], 1 / len(self.depths))

    def weights(self, rows: np.ndarray) -> np.ndarray:
        """For some of the first rows. They give each label its share of the whole table."""
        return np.maximum(1 / self.paces[rows], self._depth_reached(rows.max()))

    def is_fair(self, rows: np.ndarray) -> np.ndarray:
        """Which of them would have come so early without any haste."""
        return (self.paces[rows] == 1) | (self.depths[rows] <= self._depth_reached(rows.max()))
