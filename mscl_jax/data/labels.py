"""What a text is labelled with: one name, or a set of them."""

import collections
import dataclasses
from collections.abc import Iterable
from typing import Self

import numpy as np


@dataclasses.dataclass(frozen=True, slots=True)
class LabelSet:
    names: tuple[str, ...]
    unknown: tuple[str, ...]  # The data does not say whether these apply.

    @classmethod
    def of(cls, names: Iterable[str], unknown: Iterable[str] = ()) -> Self:
        given = set(names) - {""}
        return cls(tuple(sorted(given)), tuple(sorted(set(unknown) - given - {""})))

    def __str__(self) -> str:
        """Stored hashes are of this very form."""
        return "\x1f".join(sorted([*self.names, *(f"\x1e{name}" for name in self.unknown)]))

    def __bool__(self) -> bool:
        return bool(self.names or self.unknown)

    def __lt__(self, other: "LabelSet") -> bool:
        return str(self) < str(other)


Label = str | LabelSet  # An empty name stands for none.


def names_in(label: Label) -> list[str]:
    return list(label.names if isinstance(label, LabelSet) else filter(None, [label]))


def unknown_in(label: Label) -> list[str]:
    return list(label.unknown) if isinstance(label, LabelSet) else []


def count_names(labels: Iterable[Label]) -> collections.Counter[str]:
    counts: collections.Counter[str] = collections.Counter()
    for label, count in collections.Counter(labels).items():
        counts.update(dict.fromkeys(names_in(label), count))
    return counts


def rarest_labels(labels: np.ndarray) -> np.ndarray:
    """Each row's rarest name, by which sets are stratified: most whole sets are too rare."""
    counts = count_names(labels)
    rarest = {
        label: min(names_in(label), key=counts.__getitem__, default="") for label in set(labels)
    }
    return np.array([rarest[label] for label in labels], object)
