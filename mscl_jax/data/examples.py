"""Labelled texts, held as columns."""

import dataclasses
import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from mscl_jax.core.progress import tracked
from mscl_jax.data.labels import Label
from mscl_jax.data.texts import Text


@dataclasses.dataclass(slots=True)
class Place:
    table: str
    unit: str
    number: int
    # By role, the columns that all the tables were found to have under another usual name.
    found_columns: Mapping[str, str] | None = dataclasses.field(default=None, compare=False)

    def __str__(self) -> str:
        return f"{self.table}, {self.unit} {self.number}"


class Example(NamedTuple):
    text: Text
    label: Label
    domain: str
    split: str = ""  # "train", "validation", "test", or empty when the data gives none.
    place: Place | None = None  # For messages. It is in no hash.
    weight: float = 1.0


@dataclasses.dataclass(frozen=True)
class Examples:
    """One array for each field of `Example`."""

    texts: np.ndarray
    labels: np.ndarray
    domains: np.ndarray
    splits: np.ndarray
    places: np.ndarray
    weights: np.ndarray

    @classmethod
    def of(cls, rows: Iterable[Example]) -> "Examples":
        return cls(*np.array(list(rows), dtype=object).reshape(-1, len(Example._fields)).T)

    def __len__(self) -> int:
        return len(self.texts)

    def __getitem__(self, rows: np.ndarray) -> "Examples":
        return Examples(*(column[rows] for column in vars(self).values()))

    def __add__(self, other: "Examples") -> "Examples":
        return Examples(
            *map(np.concatenate, zip(vars(self).values(), vars(other).values(), strict=True))
        )

    @property
    def is_weighted(self) -> bool:
        return bool((self.weights != 1).any())

    def found_column(self, role: str) -> str:
        """The name by which the column was found, if that was not the role's own."""
        place = self.places[0] if len(self) else None
        return (place.found_columns or {}).get(role, "") if place else ""

    def in_domains(self, names: Iterable[str]) -> "Examples":
        wanted = set(names)
        return self[np.array([domain in wanted for domain in self.domains], bool)]

    def by_domain(self) -> dict[str, "Examples"]:
        return {name: self[rows] for name, rows in self.domain_rows().items()}

    def domain_rows(self) -> dict[str, np.ndarray]:
        rows: dict[str, list[int]] = {name: [] for name in sorted(set(self.domains))}
        for row, name in enumerate(self.domains):
            rows[name].append(row)
        return {name: np.array(numbers) for name, numbers in rows.items()}

    def digest(self, is_ordered: bool = True) -> str:
        """A hash of every row."""
        columns = [self.texts, self.labels, self.domains, self.splits]
        rows = zip(*columns, *[self.weights] * self.is_weighted, strict=True)
        encode = json.JSONEncoder(default=str).encode
        lines = (encode(row).encode() for row in tracked(rows, "Hashing", len(self)))
        digest = hashlib.sha256()
        for line in lines if is_ordered else sorted(hashlib.sha256(v).digest() for v in lines):
            digest.update(line)
        return digest.hexdigest()


def to_ids(values: Iterable[str], names: Sequence[str]) -> np.ndarray:
    """Each value's index in `names`."""
    index = {name: position for position, name in enumerate(names)}
    return np.array([index[value] for value in values], np.int32)
