"""Reads the files of a Hugging Face checkpoint, from the hub or a folder. Never a pickle."""

import contextlib
import functools
import json
from collections.abc import Callable, Iterator
from http import HTTPStatus
from pathlib import Path
from typing import Any
from unittest import mock

import huggingface_hub
import numpy as np
import safetensors
from flax import serialization, traverse_util
from huggingface_hub import errors as hub_errors

from mscl_jax.encoders.config import Checkpoint
from mscl_jax.errors import UserError, require

# Flax leaf names, and the names of TensorFlow-era checkpoints, as PyTorch has them today.
_LEAF_NAMES = dict.fromkeys(["kernel", "embedding", "scale", "gamma"], "weight") | {"beta": "bias"}
_PATIENCE_SECONDS = 5


def _fetch(checkpoint: Checkpoint, filename: str) -> Path | None:
    """The local path of one of the checkpoint's files, or None if it has no such file."""
    name, revision = checkpoint.name, checkpoint.revision or None
    if Path(name).is_dir():
        path = Path(name, filename)
        return path if path.is_file() else None
    try:
        return Path(huggingface_hub.hf_hub_download(name, filename, revision=revision))
    except hub_errors.RemoteEntryNotFoundError:
        return None
    except hub_errors.RevisionNotFoundError as error:
        raise UserError(f"{name} has no revision {revision!r}. Check encoder.revision.") from error
    except (OSError, ValueError) as error:
        # A mirror may not say what is missing. The config, which is read first, proves the model.
        if _status(error) == HTTPStatus.NOT_FOUND and filename != "config.json":
            return None
        if not _is_outage(error):
            raise UserError(
                f"encoder.name {name!r} is not a folder, and the Hugging Face hub did not serve "
                f"it ({type(error).__name__}). Check the spelling and your access."
            ) from error
        # The cache also remembers which files the hub has said that a model lacks.
        cached = huggingface_hub.try_to_load_from_cache(name, filename, revision=revision)
        if cached is huggingface_hub._CACHED_NO_EXIST:
            return None
        raise UserError(
            f"The Hugging Face hub is out of reach or is limiting requests, and {filename} of "
            f"{name} is not in the cache ({str(error.__cause__ or error).splitlines()[0]}). "
            "Try again later, or give a checkpoint's folder as encoder.name."
        ) from error


def _status(error: Exception) -> int | None:
    response = getattr(error.__cause__, "response", getattr(error, "response", None))
    return None if response is None else response.status_code


def _is_outage(error: Exception) -> bool:
    if (status := _status(error)) is None:
        return isinstance(error, hub_errors.LocalEntryNotFoundError)
    return status == HTTPStatus.TOO_MANY_REQUESTS or status >= 500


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


def _weight_files(checkpoint: Checkpoint) -> list[Path]:
    get = functools.partial(_fetch, checkpoint)
    for filename in ["model.safetensors", "flax_model.msgpack"]:
        if whole := get(filename):
            return [whole]
        if index := get(f"{filename}.index.json"):
            shards = {s: get(s) for s in set(_read_json(index)["weight_map"].values())}
            missing = sorted(shard for shard, path in shards.items() if path is None)
            require(not missing, f"{checkpoint.name} lacks the shards {missing}. Fetch it again.")
            return sorted(path for path in shards.values() if path)
    raise UserError(
        f"{checkpoint.name} has neither model.safetensors nor flax_model.msgpack. A "
        "pytorch_model.bin is a pickle and is never loaded: convert it with save_pretrained in "
        "transformers."
    )


def download(checkpoint: Checkpoint, with_weights: bool) -> None:
    """Fetches its large files now, so that later work need not wait for them."""
    _config_file(checkpoint)
    _fetch(checkpoint, "tokenizer.json")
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
        is_served = (status := _status(error)) is not None and status < 500
    with mock.patch.object(huggingface_hub.constants, "HF_HUB_OFFLINE", not is_served):
        yield is_served


def _read_file(path: Path, is_wanted: Callable[[str], bool]) -> dict[str, np.ndarray]:
    try:
        if path.suffix == ".msgpack":
            return traverse_util.flatten_dict(
                serialization.msgpack_restore(path.read_bytes()), sep="."
            )
        with safetensors.safe_open(path, framework="numpy") as file:
            return {key: file.get_tensor(key) for key in file.offset_keys() if is_wanted(key)}
    except (safetensors.SafetensorError, ValueError) as error:
        raise UserError(f"{path} is damaged ({error}). Fetch the checkpoint again.") from error


def read_weights(checkpoint: Checkpoint, *modules: str) -> dict[str, np.ndarray]:
    """Every tensor, or at least those of some modules, under PyTorch's names and in its layout."""
    weights = {}
    for path in _weight_files(checkpoint):
        for key, value in _read_file(
            path, lambda key: any(m in key for m in modules or [""])
        ).items():
            module, _, leaf = key.rpartition(".")
            renamed = f"{module}.{_LEAF_NAMES.get(leaf, leaf)}"
            weights[renamed] = value.T if leaf == "kernel" else value
    return weights
