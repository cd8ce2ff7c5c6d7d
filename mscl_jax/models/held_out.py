"""A model's calibrated answers on labelled rows that it had not trained on. They hold no text."""

import dataclasses
from pathlib import Path
from typing import Self

import numpy as np

from mscl_jax.core.files import read_arrays, write_arrays

ADDING_A_RECORD = "mscl update --model=MODEL --input=LABELLED_TABLE --workdir=FOLDER adds one"
_FILE = "held_out.npz"
_MOST_ROWS, _MOST_CELLS, _LEAST_KEPT = 20_000, 200_000, 200
_LEAST_DOMAIN_ROWS, _MOST_DOMAINS = 20, 40


@dataclasses.dataclass(frozen=True)
class HeldOutAnswers:
    log_probabilities: np.ndarray  # [rows, classes]
    targets: np.ndarray  # As the task encodes labels.
    domains: np.ndarray

    @classmethod
    def of(cls, log_probabilities: np.ndarray, targets: np.ndarray, domains: np.ndarray) -> Self:
        """Of many rows, a sample."""
        count, classes = log_probabilities.shape
        most = np.clip(_MOST_CELLS // classes, _LEAST_KEPT, _MOST_ROWS)
        rows = np.sort(np.random.default_rng(0).permutation(count)[:most])
        answers = log_probabilities[rows].astype(np.float32)
        return cls(answers, targets[rows], domains[rows].astype(str))

    def __getitem__(self, rows: np.ndarray) -> "HeldOutAnswers":
        return HeldOutAnswers(*(column[rows] for column in vars(self).values()))

    def large_domains(self) -> dict[str, np.ndarray]:
        """The rows of those whose own scores are not mostly chance."""
        names, counts = np.unique(self.domains, return_counts=True)
        largest = np.argsort(-counts, kind="stable")[:_MOST_DOMAINS]
        return {
            str(names[at]): np.flatnonzero(self.domains == names[at])
            for at in largest
            if counts[at] >= _LEAST_DOMAIN_ROWS
        }

    def without_names(self) -> Self:
        numbers = np.unique(self.domains, return_inverse=True)[1]
        return dataclasses.replace(self, domains=np.array([f"source {n + 1}" for n in numbers]))

    def save(self, folder: Path) -> None:
        names, numbers = np.unique(self.domains, return_inverse=True)
        answers = {"log_probabilities": self.log_probabilities, "targets": self.targets}
        write_arrays(folder / _FILE, **answers, domains=numbers.astype(np.int32), names=names)

    @classmethod
    def load(cls, folder: Path) -> Self | None:
        if not (folder / _FILE).exists():
            return None
        parts = "log_probabilities", "targets", "domains", "names"
        log_probabilities, targets, numbers, names = read_arrays(folder / _FILE, *parts)
        return cls(log_probabilities, targets, names[numbers])
