"""Hashes of all that decides a run's result and is not in its config."""

import contextlib
import dataclasses
import functools
import hashlib
import json
from pathlib import Path
from typing import Any

from mscl_jax.config.root import Config
from mscl_jax.data.examples import Examples
from mscl_jax.encoders.base import EncoderSpec, is_checkpoint, users_family
from mscl_jax.errors import UserError
from mscl_jax.inference.stored import read_description
from mscl_jax.objectives.code_hash import subclass_hash
from mscl_jax.runtime.files import checksum
from mscl_jax.runtime.storage import locate

_ROWS, _INTERLEAVING = "rows", "interleaving"
_ENCODER_FILES = {
    "checkpoint": ["config.json", "*.safetensors", "*.msgpack"],
    "tokenizer": ["tokenizer*", "vocab.*", "merges.txt", "*.model"],
    "sentence modules": ["modules.json", "*sentence*.json", "[0-9]_*/*.json", "[0-9]_*/model.*"],
}


@dataclasses.dataclass(frozen=True)
class Fingerprint:
    """A hash that a stored run lacks is newer than it, and is not compared."""

    data_hashes: dict[str, str]  # Of each domain's rows, in their order.
    order_hashes: dict[str, str] = dataclasses.field(default_factory=dict)
    file_hashes: dict[str, str] = dataclasses.field(default_factory=dict)  # By what the files are.

    @classmethod
    def of(cls, config: Config, used: Examples, train: Examples) -> "Fingerprint":
        orders = {
            _ROWS: used.digest(is_ordered=False),
            _INTERLEAVING: hashlib.sha256(json.dumps(train.domains.tolist()).encode()).hexdigest(),
        }
        by_domain = {name: part.digest() for name, part in used.by_domain().items()}
        return cls(by_domain, orders, file_hashes_of(config))

    @classmethod
    def from_json(cls, record: dict[str, Any]) -> "Fingerprint":
        return cls(*(record.get(field.name, {}) for field in dataclasses.fields(cls)))

    def changes_since(self, stored: "Fingerprint") -> list[str]:
        ours, theirs = self.data_hashes, stored.data_hashes
        domains = [name for name in sorted(ours | theirs) if ours.get(name) != theirs.get(name)]
        changes = [f"the data of domain {name!r} has changed" for name in domains]
        has_same_rows = self.order_hashes[_ROWS] == stored.order_hashes.get(_ROWS)
        if has_same_rows and (domains or self.order_hashes != stored.order_hashes):
            changes = ["the data's rows are the same, but their order has changed"]
        return changes + [
            f"{name} has changed"
            for name, digest in self.file_hashes.items()
            if digest != stored.file_hashes.get(name, digest)
        ]


def file_hashes_of(config: Config) -> dict[str, str]:
    """Of what is on this disk. A finished run does not need its encoder's folder any more."""
    name, vectors = config.encoder.name, config.cnn.word_vectors
    files = {f"the file {vectors}": [Path(vectors).expanduser()]}
    if is_checkpoint(config.encoder):
        folder = Path(config.encoder.location)
        for part, patterns in _ENCODER_FILES.items():
            found = {path for pattern in patterns for path in folder.glob(pattern)}
            files[f"the {part} of {name}"] = sorted(found)
    for model in filter(None, [config.train.init_from, config.distil.teacher]):
        with contextlib.suppress(UserError):
            folder = read_description(locate(model))[0]
            files[f"the model {model}"] = sorted(folder.rglob("model.*"))
    if unlabelled := config.distil.unlabelled:
        files[f"the file {unlabelled}"] = [Path(unlabelled).expanduser()]
    digests = {what: [_digest(p) for p in paths if p.is_file()] for what, paths in files.items()}
    if family := users_family(config.encoder):
        digests[f"the code of {name}"] = [subclass_hash(family, EncoderSpec).encode()]
    return {
        what: hashlib.sha256(b"".join(parts)).hexdigest()
        for what, parts in digests.items()
        if parts
    }


def _digest(path: Path) -> bytes:
    status = path.stat()
    return _read_digest(path.resolve(), (status.st_size, status.st_mtime_ns, status.st_ctime_ns))


@functools.lru_cache(64)  # A sweep asks for each run, and a checkpoint may be gigabytes.
def _read_digest(path: Path, version: tuple[int, ...]) -> bytes:
    return bytes.fromhex(checksum(path))
