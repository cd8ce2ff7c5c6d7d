"""A frozen encoder's vectors, kept on disk so that no text is read twice, by any run.

Clusters share this folder over NFS, where locks are unsafe. So a file is written whole, under a
name of its own, and never changed. It holds a tag for each text, and then a record for each.
"""

import contextlib
import dataclasses
import hashlib
import logging
import os
import time
import zlib
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path

import numpy as np

from mscl_jax.core.errors import RunError
from mscl_jax.core.files import write_bytes
from mscl_jax.data.tokenizers import Encoded

_logger = logging.getLogger(__name__)
_CHUNK_TEXTS = 256
_SAVE_SECONDS = 30  # The work that a killed process loses. Saving less often makes fewer files.
_TAG_BYTES, _CHECK_BYTES = 8, 4  # A tag is a key's start, and a record is a check and a vector.


def _check(key: bytes, vector: bytes) -> bytes:
    return zlib.crc32(vector, zlib.crc32(key)).to_bytes(_CHECK_BYTES)


@dataclasses.dataclass(frozen=True)
class Shelf:
    """One folder's records. A text's key is a hash of its token ids, so they hold no text."""

    folder: Path
    size: int
    columns: slice = dataclasses.field(default_factory=lambda: slice(None))  # Those wanted.

    def stored(self, keys: Collection[bytes]) -> dict[bytes, np.ndarray]:
        """The oldest sound record counts, so a later writer changes no run's vectors."""
        if not keys:
            return {}
        by_tag = {int.from_bytes(key[:_TAG_BYTES], "little"): key for key in keys}
        wanted, found = np.sort(np.fromiter(by_tag, np.uint64)), dict[bytes, np.ndarray]()
        for path in sorted(self.folder.glob("*.vectors")):
            with contextlib.suppress(OSError):  # What cannot be read is computed again.
                for tag, record in self._records(path, wanted):
                    key, vector = by_tag[tag], record[_CHECK_BYTES:]
                    if key not in found and _check(key, vector) == record[:_CHECK_BYTES]:
                        part = np.frombuffer(vector, "<f4")[self.columns].copy()
                        if np.isfinite(part).all():  # Or its reader could not vouch for it.
                            found[key] = part
        return found

    def _records(self, path: Path, wanted: np.ndarray) -> Iterator[tuple[int, bytes]]:
        """Those with one of the sorted tags. Not by mmap, as another host may delete the file."""
        record_bytes = _CHECK_BYTES + 4 * self.size
        tags = np.fromfile(path, "<u8", path.stat().st_size // (_TAG_BYTES + record_bytes))
        rows = np.flatnonzero(wanted.take(wanted.searchsorted(tags), mode="clip") == tags)
        with path.open("rb") as file:
            for row, tag in zip(rows.tolist(), tags[rows].tolist(), strict=True):
                file.seek(tags.nbytes + row * record_bytes)
                yield tag, file.read(record_bytes)

    def save(self, vectors: dict[bytes, bytes]) -> None:
        if not vectors:
            return
        parts = [key[:_TAG_BYTES] for key in vectors]
        parts += [part for key, vector in vectors.items() for part in (_check(key, vector), vector)]
        path = self.folder / f"{time.time_ns():016x}-{os.urandom(8).hex()}.vectors"
        try:
            write_bytes(path, b"".join(parts))
        except OSError as error:
            raise RunError(
                f"Could not write to the cache {self.folder}: {error}. Free some space, or set "
                "MSCL_CACHE_DIR to another folder."
            ) from error


def key_of(ids: np.ndarray) -> bytes:
    return hashlib.sha256(ids.astype("<i4").tobytes()).digest()


@dataclasses.dataclass(frozen=True)
class VectorCache:
    shelf: Shelf  # For what `vectorize` gives.
    vectorize: Callable[[Encoded], np.ndarray]
    others: Sequence[Shelf] = ()  # They may hold the same vectors.
    say: Callable[[str], None] = _logger.info
    chunk_texts: int = _CHUNK_TEXTS

    def vectors(self, encoded: Encoded) -> list[np.ndarray]:
        keys, known = list(map(key_of, rows := encoded.rows())), dict[bytes, np.ndarray]()
        missing = dict(zip(keys, rows, strict=True))
        for shelf in [self.shelf, *self.others]:
            known |= shelf.stored(missing)
            missing = {key: ids for key, ids in missing.items() if key not in known}
        if len(missing) > _CHUNK_TEXTS:
            self.say(f"The encoder has {len(missing)} new texts to read, once for all runs.")
        unsaved, saved_at = dict[bytes, bytes](), time.monotonic()
        try:
            for count, (key, vector) in enumerate(self._computed(missing), 1):
                known[key], unsaved[key] = vector[self.shelf.columns].copy(), vector.tobytes()
                if time.monotonic() - saved_at > _SAVE_SECONDS:
                    self.say(f"The encoder has read {count} of {len(missing)} new texts.")
                    self.shelf.save(unsaved)
                    unsaved, saved_at = {}, time.monotonic()
        finally:  # A deadline or a signal does not cost the work so far.
            self.shelf.save(unsaved)
        return [known[key] for key in keys]

    def _computed(self, texts: dict[bytes, np.ndarray]) -> Iterator[tuple[bytes, np.ndarray]]:
        # Texts of like lengths go together, so that they fill their batches.
        keys = sorted(texts, key=lambda key: len(texts[key]))
        for start in range(0, len(keys), self.chunk_texts):
            chunk = keys[start : start + self.chunk_texts]
            vectors = self.vectorize(Encoded.of([texts[key] for key in chunk]))
            if not np.isfinite(vectors[:, self.shelf.columns]).all():
                raise RunError("The encoder's vectors are not finite. Check its weights.")
            yield from zip(chunk, vectors.astype("<f4"), strict=True)
