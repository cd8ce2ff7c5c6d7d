"""A frozen encoder's vectors, kept on disk so that no text is read twice, by any run."""

import contextlib
import hashlib
import logging
import sqlite3
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from mscl_jax.data.tokenizers import Encoded
from mscl_jax.errors import RunError

_logger = logging.getLogger(__name__)
_CHUNK_TEXTS = 256  # The most work that an interruption costs.
_LOCK_SECONDS, _REPORT_SECONDS = 600, 30


class VectorCache:
    """A text is known by a hash of its token ids, so the file holds no text."""

    def __init__(self, path: Path, vectorize: Callable[[Encoded], np.ndarray]) -> None:
        self._path, self._vectorize = path, vectorize

    def vectors(self, encoded: Encoded) -> list[np.ndarray]:
        pieces = np.split(encoded.ids.astype("<i4"), encoded.starts[1:])[: len(encoded.starts)]
        keys = [hashlib.sha256(ids.tobytes()).digest() for ids in pieces]
        with self._opened() as database:
            query = "SELECT key, vector FROM vectors WHERE key = ?"
            known = dict(row for key in set(keys) for row in database.execute(query, [key]))
            missing = {key: row for row, key in enumerate(keys) if key not in known}
            # Texts of like lengths go together, so that they fill their batches.
            rows = sorted(missing.values(), key=encoded.lengths.__getitem__)
            if len(rows) > _CHUNK_TEXTS:
                _logger.info("The encoder has %d new texts to read, once for all runs.", len(rows))
            reported = time.monotonic()
            for start in range(0, len(rows), _CHUNK_TEXTS):
                if time.monotonic() - reported > _REPORT_SECONDS:
                    _logger.info("The encoder has read %d of %d new texts.", start, len(rows))
                    reported = time.monotonic()
                chunk = rows[start : start + _CHUNK_TEXTS]
                lengths = encoded.lengths[chunk]
                ids = np.concatenate([pieces[row] for row in chunk])
                vectors = self._vectorize(Encoded(ids, lengths.cumsum() - lengths, lengths))
                if not np.isfinite(vectors).all():
                    raise RunError("The encoder's vectors are not finite. Check its weights.")
                fresh = {
                    keys[r]: v.astype("<f4").tobytes() for r, v in zip(chunk, vectors, strict=True)
                }
                with database:
                    database.executemany(
                        "INSERT OR IGNORE INTO vectors VALUES (?, ?)", fresh.items()
                    )
                known |= fresh
        return [np.frombuffer(known[key], "<f4") for key in keys]

    @contextlib.contextmanager
    def _opened(self) -> Iterator[sqlite3.Connection]:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with contextlib.closing(sqlite3.connect(self._path, _LOCK_SECONDS)) as database:
                database.execute("CREATE TABLE IF NOT EXISTS vectors (key PRIMARY KEY, vector)")
                yield database
        except sqlite3.DatabaseError as error:
            raise RunError(
                f"Could not use the cache {self._path}: {error}. Free some space, or delete it."
            ) from error
