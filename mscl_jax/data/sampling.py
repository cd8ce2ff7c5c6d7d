"""The order of an epoch's examples: a plain shuffle, or one with an equal share for each group."""

import enum

import numpy as np


class Balance(enum.StrEnum):
    NONE = enum.auto()
    CLASS = enum.auto()
    DOMAIN = enum.auto()
    BOTH = enum.auto()  # Each pair of a domain and a class.

    @property
    def is_by_class(self) -> bool:
        return self in {Balance.CLASS, Balance.BOTH}

    def with_domains(self) -> "Balance":
        return Balance.BOTH if self.is_by_class else Balance.DOMAIN

    def groups(self, labels: np.ndarray, domains: np.ndarray) -> list[np.ndarray]:
        """Each group's examples."""
        if not len(labels):
            return []
        keys = np.zeros(len(labels), np.int64)
        keys += labels if self.is_by_class else 0
        keys += domains * (int(keys.max()) + 1) * (self in {Balance.DOMAIN, Balance.BOTH})
        order = np.argsort(keys, kind="stable")
        return np.split(order, np.flatnonzero(np.diff(keys[order])) + 1)


def epoch_order(seed: int, epoch: int, groups: list[np.ndarray]) -> np.ndarray:
    """As long as the data. Groups take turns, so every batch is balanced too."""
    rng, size = np.random.default_rng([seed, epoch]), sum(map(len, groups))
    if len(groups) == 1:
        return rng.permutation(size)
    turns = -(-size // len(groups))

    def draws(rows: np.ndarray) -> np.ndarray:
        # No example comes again before the rest of its group has.
        return rng.permuted(np.tile(rows, (-(-turns // len(rows)), 1)), axis=1).ravel()[:turns]

    return rng.permuted(np.stack([draws(rows) for rows in groups], axis=1), axis=1).ravel()[:size]
