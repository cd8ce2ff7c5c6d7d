"""A frozen encoder's vectors, kept on disk so that no text is read twice, by any run.

Clusters share this folder over NFS, where locks are unsafe. So a file is written whole, under a
name of its own, and never changed. It holds a tag for each text, and then a record for each.
"""

import contextlib
import hashlib
import logging
import os
import time
import zlib
from collections.abc import Callable, Collection, Iterator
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


class VectorCache:
    """A text's key is a hash of its token ids, so the files hold no text."""

    def __init__(
        self,
        folder: Path,
        size: int,
        vectorize: Callable[[Encoded], np.ndarray],
        say: Callable[[str], None] = _logger.info,
        chunk_texts: int = _CHUNK_TEXTS,
    ) -> None:
        self._folder, self._vectorize, self._say = folder, vectorize, say
        self._record_bytes, self._chunk_texts = _CHECK_BYTES + 4 * size, chunk_texts
        self._tags: dict[Path, np.ndarray] = {}  # Of the files seen so far.

    def vectors(self, encoded: Encoded) -> list[np.ndarray]:
        pieces = np.split(encoded.ids.astype("<i4"), encoded.starts[1:])[: len(encoded.starts)]
        keys = [hashlib.sha256(ids.tobytes()).digest() for ids in pieces]
        known = self._stored(keys)
        missing = {key: ids for key, ids in zip(keys, pieces, strict=True) if key not in known}
        if len(missing) > _CHUNK_TEXTS:
            self._say(f"The encoder has {len(missing)} new texts to read, once for all runs.")
        unsaved, saved_at = list[bytes](), time.monotonic()
        try:
            for count, (key, vector) in enumerate(self._computed(missing), 1):
                known[key] = vector
                unsaved.append(key)
                if time.monotonic() - saved_at > _SAVE_SECONDS:
                    self._say(f"The encoder has read {count} of {len(missing)} new texts.")
                    self._save(unsaved, known)
                    unsaved, saved_at = [], time.monotonic()
        finally:  # A deadline or a signal does not cost the work so far.
            self._save(unsaved, known)
        return [np.frombuffer(known[key], "<f4") for key in keys]

    def _computed(self, texts: dict[bytes, np.ndarray]) -> Iterator[tuple[bytes, bytes]]:
        # Texts of like lengths go together, so that they fill their batches.
        keys = sorted(texts, key=lambda key: len(texts[key]))
        for start in range(0, len(keys), self._chunk_texts):
            chunk = keys[start : start + self._chunk_texts]
            lengths = np.array([len(texts[key]) for key in chunk], np.int32)
            ids = np.concatenate([texts[key] for key in chunk])
            vectors = self._vectorize(Encoded(ids, lengths.cumsum() - lengths, lengths))
            if not np.isfinite(vectors).all():
                raise RunError("The encoder's vectors are not finite. Check its weights.")
            yield from zip(chunk, (row.tobytes() for row in vectors.astype("<f4")), strict=True)

    def _stored(self, keys: Collection[bytes]) -> dict[bytes, bytes]:
        """The oldest sound record counts, so a later writer changes no run's vectors."""
        if not keys:
            return {}
        by_tag = {int.from_bytes(key[:_TAG_BYTES], "little"): key for key in keys}
        wanted, found = np.sort(np.fromiter(by_tag, np.uint64)), dict[bytes, bytes]()
        for path in sorted(self._folder.glob("*.vectors")):
            with contextlib.suppress(OSError):  # What cannot be read is computed again.
                for tag, record in self._records(path, wanted):
                    key, vector = by_tag[tag], record[_CHECK_BYTES:]
                    if key not in found and _check(key, vector) == record[:_CHECK_BYTES]:
                        found[key] = vector
        return found

    def _records(self, path: Path, wanted: np.ndarray) -> Iterator[tuple[int, bytes]]:
        """Those with one of the sorted tags. Not by mmap, as another host may delete the file."""
        if path not in self._tags:
            count = path.stat().st_size // (_TAG_BYTES + self._record_bytes)
            self._tags[path] = np.fromfile(path, "<u8", count)
        tags = self._tags[path]
        rows = np.flatnonzero(wanted.take(wanted.searchsorted(tags), mode="clip") == tags)
        if rows.size:
            with path.open("rb") as file:
                for row, tag in zip(rows.tolist(), tags[rows].tolist(), strict=True):
                    file.seek(tags.nbytes + row * self._record_bytes)
                    yield tag, file.read(self._record_bytes)

    def _save(self, keys: list[bytes], vectors: dict[bytes, bytes]) -> None:
        if not keys:
            return
        parts = [key[:_TAG_BYTES] for key in keys]
        parts += [part for key in keys for part in (_check(key, vectors[key]), vectors[key])]
        path = self._folder / f"{time.time_ns():016x}-{os.urandom(8).hex()}.vectors"
        try:
            write_bytes(path, b"".join(parts))
        except OSError as error:
            raise RunError(
                f"Could not write to the cache {self._folder}: {error}. Free some space, or set "
                "MSCL_CACHE_DIR to another folder."
            ) from error
