"""Writes that appear whole or not at all, versioned JSON, and the cache folder."""

import contextlib
import json
import os
import runpy
import shutil
import traceback
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from etils import epath

from mscl_jax.errors import UserError, require


def cache_folder(name: str) -> Path:
    user_cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("MSCL_CACHE_DIR") or user_cache / "mscl_jax").absolute() / name


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


@contextlib.contextmanager
def replacing(path: Path, tag: str = "") -> Iterator[Path]:
    """Yields a scratch path for a file or folder that becomes `path` if the block succeeds."""
    scratch = path.with_name(f".{path.name}{tag}.partial")
    _remove(scratch)
    try:
        yield scratch
        if scratch.is_dir():
            _remove(path)
        scratch.replace(path)
    finally:
        _remove(scratch)


def write_bytes(path: Path | epath.Path, content: bytes) -> None:
    if isinstance(path, Path):
        path.parent.mkdir(parents=True, exist_ok=True)
        # Shards of a sweep may write one file at the same time.
        with replacing(path, tag=os.urandom(4).hex()) as scratch:
            scratch.write_bytes(content)
    else:
        path.write_bytes(content)  # An object in a bucket appears whole.


def write_json(path: Path | epath.Path, content: Mapping[str, Any], format_version: int) -> None:
    text = json.dumps({"format_version": format_version, **content}, indent=2, ensure_ascii=False)
    write_bytes(path, f"{text}\n".encode())


def read_json(path: Path | epath.Path, format_version: int) -> dict[str, Any]:
    """Reads what `write_json` wrote at `format_version` or before."""
    try:
        content = json.loads(path.read_bytes())
        found = int(content.pop("format_version"))
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise UserError(f"{path} is damaged, or mscl_jax did not write it ({error!r}).") from error
    require(
        found <= format_version,
        f"{path} has format version {found}, and this release reads up to {format_version}. "
        "Upgrade mscl_jax.",
    )
    return content


def run_file(path: Path, function_name: str = "") -> Any:
    """Runs a user's file. Returns the result of that function in it, or None if it has none."""
    try:
        function = runpy.run_path(str(path)).get(function_name)
        return function() if function else None
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        line = "".join([f", line {f.lineno}" for f in frames if f.filename == str(path)][-1:])
        raise UserError(f"{path}{line}: {type(error).__name__}: {error}") from error
