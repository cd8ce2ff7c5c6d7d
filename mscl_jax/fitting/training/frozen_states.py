"""What an encoder's frozen layers make of each token, kept on disk for later epochs and runs.

Each text has a file with a checksum. The files that were used longest ago make room.
"""

import contextlib
import dataclasses
import functools
import hashlib
import json
import os
import shutil
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Self, cast

import jax
import numpy as np
from flax import traverse_util

from mscl_jax.core import deadline, memory
from mscl_jax.core.files import cache_folder
from mscl_jax.core.types import PyTree, Tokens
from mscl_jax.data.packing import PADDING_ROW
from mscl_jax.data.prediction_batches import pack_by_length
from mscl_jax.data.tokenizers import Encoded
from mscl_jax.encoders.base import EncoderSource, EncoderSpec
from mscl_jax.fitting.setup import Setup
from mscl_jax.fitting.vector_cache import key_of

_CACHE_VERSION = 1  # Raise it when an encoder's function changes.
_CHECK_BYTES = 4


@functools.partial(jax.jit, static_argnums=0)
def _states(spec: EncoderSpec, params: PyTree, tokens: Tokens) -> jax.Array:
    return cast(jax.Array, spec.build().apply({"params": params}, tokens, method="frozen_states"))


def _check(path: Path, content: bytes) -> bytes:
    return zlib.crc32(content, zlib.crc32(path.name.encode())).to_bytes(_CHECK_BYTES)


def _rows(ids: np.ndarray, lengths: np.ndarray) -> list[np.ndarray]:
    return np.split(ids, lengths.cumsum())[:-1]


@dataclasses.dataclass(frozen=True)
class FrozenStates:
    """What is missing or damaged is computed again, so the files change no result."""

    encoder: EncoderSource  # Its spec has the number of frozen layers.
    folder: Path
    size: int

    @classmethod
    def of(cls, setup: Setup, encoder: EncoderSource, layers: int, texts: Encoded) -> Self | None:
        """With all of those texts read; or None if each step is to run the layers itself."""
        size, most = encoder.spec.frozen_state_size(layers), setup.config.train.state_cache_gb * 1e9
        # An accelerator would wait longer for the disk than it takes to compute them.
        is_on_one_cpu = not (setup.chip.is_accelerator or setup.mesh.is_multi_process)
        if not (size and most and is_on_one_cpu and (params := encoder.load_params())):
            return None
        compute = dataclasses.replace(setup.prediction_compute, frozen_layers=layers)
        spec = dataclasses.replace(encoder.spec, compute=compute, dropout=0.0)
        folder = cache_folder("states") / _identity(spec, params)
        states = cls(dataclasses.replace(encoder, spec=spec), folder, size)
        rows = {states._path(ids): ids for ids in texts.rows()}
        sizes = {path: _CHECK_BYTES + 4 * size * len(ids) for path, ids in rows.items()}
        if not _make_room(folder, sizes, most):
            setup.observer.say(
                f"The frozen layers' outputs would take {sum(sizes.values()) / 1e9:.2g} GB, so "
                "each step computes them. To keep them, free disk or raise train.state_cache_gb."
            )
            return None
        if missing := [ids for path, ids in rows.items() if not path.exists()]:
            setup.observer.say(f"The frozen layers have {len(missing)} texts to read, once.")
            for _ in states._computed(missing, params):
                deadline.check()
                memory.check()
        return states

    def added_to(self, tokens: Tokens) -> Tokens:
        """For packed tokens with any leading axes."""
        ids, lengths = np.asarray(tokens.ids), np.asarray(tokens.lengths)
        is_used = np.arange(ids.shape[-1]) < lengths.sum(axis=-1, keepdims=True)
        rows = _rows(ids[is_used], lengths[lengths > 0])
        found = [self._stored(row) for row in rows]
        if lost := [at for at, values in enumerate(found) if values is None]:
            for at, values in self._computed([rows[at] for at in lost], self.encoder.load_params()):
                found[lost[at]] = values
        states = np.zeros((*ids.shape, self.size), np.float32)
        states[is_used] = np.concatenate(cast(list[np.ndarray], found))
        return tokens.replace(states=states)

    def _path(self, ids: np.ndarray) -> Path:
        return self.folder / key_of(ids).hex()[:32]

    def _stored(self, ids: np.ndarray) -> np.ndarray | None:
        with contextlib.suppress(OSError):
            record = (path := self._path(ids)).read_bytes()
            if _check(path, content := record[_CHECK_BYTES:]) == record[:_CHECK_BYTES] and content:
                return np.frombuffer(content, "<f4").reshape(len(ids), self.size)
        return None

    def _computed(
        self, rows: Sequence[np.ndarray], params: PyTree
    ) -> Iterator[tuple[int, np.ndarray]]:
        """Each text's place and its states, which are saved too."""
        spec, longest, params = (
            self.encoder.spec,
            self.encoder.tokenizer.max_length,
            jax.device_put(params),
        )
        batches = pack_by_length(
            Encoded.of(rows), longest, 1, spec.prediction_tokens, is_coarse=True
        )
        for places, tokens in batches:
            each = _rows(
                np.asarray(_states(spec, params, tokens), "<f4")[0], np.ravel(tokens.lengths)
            )
            for at, values in zip(places.tolist(), each, strict=True):
                if at != PADDING_ROW:
                    path, content = self._path(rows[at]), values.tobytes()
                    with contextlib.suppress(OSError):
                        path.write_bytes(_check(path, content) + content)
                    yield at, values


def _identity(spec: EncoderSpec, params: PyTree) -> str:
    """By the frozen weights themselves, since a model that is continued has no checkpoint."""
    flat, layers = traverse_util.flatten_dict(params), spec.compute.frozen_layers
    shape = {name: value for name, value in spec.to_json().items() if name != "readout"}
    digest = hashlib.sha256(
        json.dumps([_CACHE_VERSION, shape, layers, spec.compute.dtype]).encode()
    )
    deepest = max(map(spec.depth, flat))
    for path in sorted(path for path in flat if spec.depth(path) >= deepest - layers):
        digest.update(np.ascontiguousarray(flat[path]).data)
    return digest.hexdigest()[:24]


def _make_room(folder: Path, wanted: dict[Path, int], most_bytes: float) -> bool:
    """For files of those sizes, within the bound and half of the free disk."""
    try:
        folder.parent.mkdir(0o700, parents=True, exist_ok=True)  # States give their texts away.
        folder.mkdir(exist_ok=True)
        free = shutil.disk_usage(folder).free
    except OSError:
        return False
    stored: dict[Path, os.stat_result] = {}
    for path in folder.parent.glob("*/*"):
        with contextlib.suppress(OSError):  # Another run may be making room too.
            stored[path] = path.stat()
            if path in wanted:
                os.utime(path)
    room = min(most_bytes, (free + sum(status.st_size for status in stored.values())) / 2)
    if (room := room - sum(wanted.values())) < 0:
        return False
    for path in sorted(stored.keys() - wanted.keys(), key=lambda path: -stored[path].st_mtime_ns):
        if (room := room - stored[path].st_size) < 0:
            path.unlink(missing_ok=True)
    return True
