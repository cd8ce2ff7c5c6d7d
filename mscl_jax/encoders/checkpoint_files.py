"""Reads the files of a Hugging Face checkpoint, from the hub or a folder. Never a pickle."""

import contextlib
import json
import posixpath
from collections.abc import Callable, Iterator
from http import HTTPStatus
from pathlib import Path
from typing import Any

import huggingface_hub
import numpy as np
import safetensors
from flax import serialization, traverse_util
from huggingface_hub import errors as hub_errors

from mscl_jax.core.errors import UserError, require
from mscl_jax.encoders import hub_failures
from mscl_jax.encoders.config import Checkpoint
from mscl_jax.encoders.hub_conversion import COMMIT, conversion_of

# Flax leaf names, and the names of TensorFlow-era checkpoints, as PyTorch has them today.
_LEAF_NAMES = dict.fromkeys(["kernel", "embedding", "scale", "gamma"], "weight") | {"beta": "bias"}
_PATIENCE_SECONDS = 5
_TOKENIZER_SETTINGS = ["tokenizer_config.json", "special_tokens_map.json", "added_tokens.json"]
_VOCABULARIES = ["vocab.txt", "vocab.json", "spm.model", "sentencepiece.bpe.model"]
_VOCABULARIES += ["spiece.model", "tokenizer.model"]


def _fetch(checkpoint: Checkpoint, filename: str) -> Path | None:
    """The local path of one of the checkpoint's files, or None if it has no such file."""
    name, revision = checkpoint.name, checkpoint.revision or None
    if Path(name).is_dir():
        path = Path(name, filename)
        return path if path.is_file() else None
    cached = None
    try:
        # The cache also remembers which files the hub has said that a model lacks.
        cached = huggingface_hub.try_to_load_from_cache(name, filename, revision=revision)
        if cached is None or not COMMIT.fullmatch(checkpoint.revision):
            cached = huggingface_hub.hf_hub_download(
                name, filename, revision=revision, local_files_only=hub_failures.IS_SILENT.get()
            )
    except hub_errors.RemoteEntryNotFoundError:
        return None
    except Exception as error:
        # A mirror may not say what is missing. The config, which is read first, proves the model.
        if hub_failures.status_of(error) == HTTPStatus.NOT_FOUND and filename != "config.json":
            return None
        if cached is None or hub_failures.is_refusal(error):
            raise hub_failures.explained(error, checkpoint, filename) from error
    return Path(cached) if isinstance(cached, str) else None


def _read_json(path: Path) -> dict[str, Any]:
    try:
        return json.loads(path.read_text(encoding="utf-8"))
    except ValueError as error:
        raise UserError(f"{path} is damaged ({error}). Fetch the checkpoint again.") from error


def _config_file(checkpoint: Checkpoint) -> Path:
    if path := _fetch(checkpoint, "config.json"):
        return path
    raise UserError(
        f"Found no config.json for encoder.name {checkpoint.name!r}. Give the folder or the hub "
        "name of a transformers checkpoint."
    )


def read_optional(checkpoint: Checkpoint, filename: str) -> Any:
    """What one of its JSON files holds, or None if it has no such file."""
    return _read_json(path) if (path := _fetch(checkpoint, filename)) else None


def read_config(checkpoint: Checkpoint) -> dict[str, Any]:
    return _read_json(_config_file(checkpoint))


def commit_of(checkpoint: Checkpoint) -> str:
    """Empty for a folder. The hub's cache names each snapshot's folder by its commit."""
    return "" if Path(checkpoint.name).is_dir() else _config_file(checkpoint).parent.name


def _pinned(checkpoint: Checkpoint) -> Checkpoint:
    return checkpoint._replace(revision=commit_of(checkpoint))


def tokenizer_folder(checkpoint: Checkpoint) -> Path:
    """Fetched here, since transformers takes a file that it could not fetch for an absent one."""
    checkpoint = _pinned(checkpoint)
    folder = _config_file(checkpoint).parent
    try:
        for filename in _TOKENIZER_SETTINGS:
            _fetch(checkpoint, filename)
        if not _fetch(checkpoint, "tokenizer.json"):
            for filename in ["merges.txt", *_VOCABULARIES]:
                _fetch(checkpoint, filename)
    except hub_failures.Unreachable:
        # The vocabulary comes last, so a cache that holds it is whole.
        if not any((folder / name).exists() for name in ["tokenizer.json", *_VOCABULARIES]):
            raise
    return folder


def _published_weights(checkpoint: Checkpoint, folder: str) -> list[Path]:
    def get(filename: str) -> Path | None:
        return _fetch(checkpoint, posixpath.join(folder, filename))

    for filename in ["model.safetensors", "flax_model.msgpack"]:
        if whole := get(filename):
            return [whole]
        if index := get(f"{filename}.index.json"):
            shards = {s: get(s) for s in set(_read_json(index)["weight_map"].values())}
            missing = sorted(shard for shard, path in shards.items() if path is None)
            require(not missing, f"{checkpoint.name} lacks the shards {missing}. Fetch it again.")
            return sorted(path for path in shards.values() if path)
    return []


def _weight_files(checkpoint: Checkpoint, folder: str = "") -> list[Path]:
    pinned = _pinned(checkpoint)
    files = _published_weights(pinned, folder)
    if not files and pinned.revision and (converted := conversion_of(pinned)):
        files = _published_weights(converted, folder)
    require(
        bool(files),
        f"{Path(checkpoint.name, folder)} has neither model.safetensors nor flax_model.msgpack. A "
        "pytorch_model.bin is a pickle and is never loaded: convert it with save_pretrained in "
        f"{'sentence-' if folder else ''}transformers, and give that folder as encoder.name.",
    )
    return files


def download(checkpoint: Checkpoint, with_weights: bool) -> None:
    """Fetches its large files now, so that later work need not wait for them."""
    tokenizer_folder(checkpoint)
    if with_weights:
        _weight_files(checkpoint)


@contextlib.contextmanager
def offline_unless_served(name: str) -> Iterator[bool]:
    """Asks the hub for that model once. If it is silent, nothing waits for it again."""
    is_served = True
    try:
        url = huggingface_hub.hf_hub_url(name, "config.json")
        huggingface_hub.get_hf_file_metadata(url, timeout=_PATIENCE_SECONDS)
    except Exception as error:  # Its HTTP client's errors are not OSErrors.
        is_served = (status := hub_failures.status_of(error)) is not None and status < 500
    with contextlib.nullcontext() if is_served else offline():
        yield is_served


@contextlib.contextmanager
def offline() -> Iterator[None]:
    before = hub_failures.IS_SILENT.set(True)
    try:
        yield
    finally:
        hub_failures.IS_SILENT.reset(before)


def _read_file(path: Path, is_wanted: Callable[[str], bool]) -> dict[str, np.ndarray]:
    try:
        if path.suffix == ".msgpack":
            return traverse_util.flatten_dict(
                serialization.msgpack_restore(path.read_bytes()), sep="."
            )
        # A mapped file would count as memory, beside the arrays that are copied from it.
        with safetensors.safe_open(path, framework="numpy", backend="pread") as file:
            return {key: file.get_tensor(key) for key in file.offset_keys() if is_wanted(key)}
    except (safetensors.SafetensorError, ValueError) as error:
        raise UserError(f"{path} is damaged ({error}). Fetch the checkpoint again.") from error


def read_weights(checkpoint: Checkpoint, *modules: str, folder: str = "") -> dict[str, np.ndarray]:
    """Every tensor, or at least those of some modules, under PyTorch's names and in its layout."""
    weights = {}
    for path in _weight_files(checkpoint, folder):
        for key, value in _read_file(
            path, lambda key: any(m in key for m in modules or [""])
        ).items():
            module, _, leaf = key.rpartition(".")
            renamed = f"{module}.{_LEAF_NAMES.get(leaf, leaf)}"
            weights[renamed] = value.T if leaf == "kernel" else value
    return weights
