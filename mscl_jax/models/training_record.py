"""The labelled texts that a model has learned from, itself or through another model."""

import dataclasses
from collections.abc import Iterable
from pathlib import Path
from typing import Self

import numpy as np

from mscl_jax.core.files import read_arrays, write_arrays
from mscl_jax.data.examples import Examples
from mscl_jax.data.texts import Text, copy_key

FILE = "trained_on.npz"
_KEY_BYTES = 8  # Among 20 million texts, one new text in a trillion passes for a known one.


def _short_keys(keys: Iterable[bytes]) -> np.ndarray:
    return np.frombuffer(b"".join(key[:_KEY_BYTES] for key in keys), "<u8")


@dataclasses.dataclass(frozen=True)
class TrainingRecord:
    """A text is known by its `copy_key`."""

    keys: np.ndarray  # Sorted.
    domains: tuple[str, ...]
    is_whole: bool = True  # Not if some model in its line has no record.

    @classmethod
    def of(cls, examples: Examples) -> Self:
        keys = np.unique(_short_keys(map(copy_key, examples.texts)))
        return cls(keys, tuple(sorted(set(examples.domains))))

    @classmethod
    def missing(cls, domains: Iterable[str]) -> Self:
        return cls(_short_keys([]), tuple(domains), is_whole=False)

    @classmethod
    def joined(cls, records: Iterable["TrainingRecord"]) -> Self:
        records = list(records)
        return cls(
            np.unique(np.concatenate([_short_keys([]), *(record.keys for record in records)])),
            tuple(sorted({name for record in records for name in record.domains})),
            all(record.is_whole for record in records),
        )

    def with_texts(self, examples: Examples) -> Self:
        return self.joined([self, self.of(examples)])

    def __contains__(self, key: object) -> bool:
        """For a `copy_key`."""
        assert isinstance(key, bytes)
        at = self.keys.searchsorted(short := _short_keys([key])[0])
        return bool(at < len(self.keys) and self.keys[at] == short)

    def holds(self, texts: Iterable[Text]) -> np.ndarray:
        return np.isin(_short_keys(map(copy_key, texts)), self.keys)

    def save(self, folder: Path) -> None:
        write_arrays(
            folder / FILE,
            keys=self.keys,
            domains=np.array(self.domains, str),
            is_whole=np.array(self.is_whole),
        )

    @classmethod
    def load(cls, folder: Path) -> Self | None:
        if not (folder / FILE).exists():
            return None
        keys, domains, is_whole = read_arrays(folder / FILE, "keys", "domains", "is_whole")
        return cls(keys, tuple(domains.tolist()), bool(is_whole))
