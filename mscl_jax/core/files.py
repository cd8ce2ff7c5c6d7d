"""Writes that appear whole or not at all, versioned JSON, and the cache folder."""

import contextlib
import glob
import hashlib
import io
import json
import os
import re
import runpy
import shutil
import signal
import sys
import threading
import time
import traceback
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from etils import epath

from mscl_jax.core.errors import Damaged, UserError, require

_PARTIAL = ".partial"
_ABANDONED_SECONDS = 24 * 3600


def cache_folder(name: str) -> Path:
    user_cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("MSCL_CACHE_DIR") or user_cache / "mscl_jax").absolute() / name


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


@contextlib.contextmanager
def unwinding_on_signals() -> Iterator[None]:
    """A signal that would end the process at once lets it remove its temporary files first."""
    is_main = threading.current_thread() is threading.main_thread()
    numbers = [signal.SIGTERM, signal.SIGHUP] * is_main
    unhandled = [number for number in numbers if signal.getsignal(number) == signal.SIG_DFL]
    for number in unhandled:
        signal.signal(number, lambda received, _: sys.exit(128 + received))
    try:
        yield
    finally:
        for number in unhandled:
            signal.signal(number, signal.SIG_DFL)


@contextlib.contextmanager
def _scratch(folder: Path, name: str, destination: Path) -> Iterator[Path]:
    """A path in `folder` that no other writer has, and that is gone afterwards."""
    start = f".{name[:50]}."
    # What a killed writer left cannot be told from a live one's file, but by its age.
    for old in folder.glob(f"{glob.escape(start)}*{_PARTIAL}"):
        with contextlib.suppress(OSError):
            if time.time() - old.stat().st_mtime > _ABANDONED_SECONDS:
                _remove(old)
    scratch = folder / f"{start}{os.urandom(6).hex()}{_PARTIAL}"
    with unwinding_on_signals():
        try:
            yield scratch
        except Exception as error:
            # safetensors and tokenizers report a full disk only in the words of their message.
            if found := re.search(r"\(os error (\d+)\)", str(error)):
                number = int(found[1])
                raise OSError(number, os.strerror(number), str(destination)) from error
            if isinstance(error, OSError) and str(scratch) in str(error.filename):
                error.filename = str(destination)
            raise
        finally:
            _remove(scratch)


@contextlib.contextmanager
def replacing(path: Path, tag: str = "") -> Iterator[Path]:
    """Yields a scratch path for a file or folder that becomes `path` if the block succeeds."""
    with _scratch(path.parent, path.name + tag, path) as scratch:
        yield scratch
        if scratch.is_dir():
            _remove(path)
        scratch.replace(path)


def require_vacant(folder: Path) -> None:
    def is_content(path: Path) -> bool:
        is_scratch = path.name.startswith(".") and path.name.endswith(_PARTIAL)
        return not is_scratch and path.name != "lost+found"  # A fresh file system has that one.

    is_vacant = not any(map(is_content, folder.iterdir())) if folder.is_dir() else False
    require(is_vacant or not folder.exists(), f"{folder} is in use. Give a new or empty folder.")


@contextlib.contextmanager
def filling(folder: Path, last: str) -> Iterator[Path]:
    """Yields a scratch path for a folder whose files go into `folder` if the block succeeds.

    An empty `folder` is kept, since it may be a mount point or someone's working directory. The
    file named `last` arrives last, so that a folder which has it is whole.
    """
    require_vacant(folder)
    folder.parent.mkdir(parents=True, exist_ok=True)
    exists = folder.exists()
    with _scratch(folder if exists else folder.parent, folder.name, folder) as scratch:
        yield scratch
        require_vacant(folder)  # Another writer may have been quicker.
        if not exists:
            scratch.rename(folder)
            return
        for path in sorted(scratch.iterdir(), key=lambda path: path.name == last):
            path.rename(folder / path.name)


def write_bytes(path: Path | epath.Path, content: bytes) -> None:
    if isinstance(path, Path):
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as scratch:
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
        raise Damaged(f"{path} is damaged, or mscl_jax did not write it ({error!r}).") from error
    require(
        found <= format_version,
        f"{path} has format version {found}, and this release reads up to {format_version}. "
        "Upgrade mscl_jax.",
    )
    return content


def write_arrays(path: Path, **arrays: Any) -> None:
    """As a zip file, in which each array has a checksum."""
    np.savez(buffer := io.BytesIO(), allow_pickle=False, **arrays)
    write_bytes(path, buffer.getvalue())


def read_arrays(path: Path, *names: str) -> list[np.ndarray]:
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as stored:
            return [stored[name] for name in names]
    except PermissionError:
        raise
    except Exception as error:  # Damage can trip the zip reader or NumPy's parser anywhere.
        raise Damaged(f"{path} is missing or damaged ({error!r}). Copy it again.") from error


def checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def run_file(path: Path, function_name: str = "") -> Any:
    """Runs a user's file. Returns the result of that function in it, or None if it has none."""
    try:
        function = runpy.run_path(str(path)).get(function_name)
        return function() if function else None
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        line = "".join([f", line {f.lineno}" for f in frames if f.filename == str(path)][-1:])
        raise UserError(f"{path}{line}: {type(error).__name__}: {error}") from error
