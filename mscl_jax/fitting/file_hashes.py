"""Hashes of the files and the code that a config names."""

import contextlib
import functools
import hashlib
from pathlib import Path

from mscl_jax.config.root import Config
from mscl_jax.core.errors import UserError
from mscl_jax.core.files import checksum
from mscl_jax.core.registry import is_built_in
from mscl_jax.core.storage import locate
from mscl_jax.encoders.base import EncoderSpec, is_checkpoint, named_family
from mscl_jax.models.stored import read_description
from mscl_jax.networks.heads import Head
from mscl_jax.objectives.code_hash import subclass_hash

_ENCODER_FILES = {
    "checkpoint": ["config.json", "*.safetensors", "*.msgpack"],
    "tokenizer": ["tokenizer*", "vocab.*", "merges.txt", "*.model"],
    "sentence modules": ["modules.json", "*sentence*.json", "[0-9]_*/*.json", "[0-9]_*/model.*"],
}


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
    for part, subclass, base in [
        (name, named_family(config.encoder) or EncoderSpec, EncoderSpec),
        (f"the head {config.model.head}", config.model.head_class, Head),
    ]:
        if not is_built_in(subclass):
            digests[f"the code of {part}"] = [subclass_hash(subclass, base).encode()]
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
