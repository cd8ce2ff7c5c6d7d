"""Locations that are local paths or `gs://` addresses."""

import contextlib
import hashlib
import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import TypeAlias

import fsspec
from etils import epath
from etils.epath import backend

from mscl_jax.core.errors import RunError, require
from mscl_jax.core.files import cache_folder, replacing

Location: TypeAlias = Path | epath.Path


def locate(name: str) -> Location:
    if "://" not in name:
        return Path(name).expanduser()
    require(name.startswith("gs://"), f"{name} is neither a local path nor a gs:// address.")
    # gcsfs would remember a listing for ever, and miss what other hosts write.
    fsspec.config.conf.setdefault("gcs", {})["use_listings_cache"] = False
    place = epath.Path(name)
    with explaining_failure(place), contextlib.suppress(FileNotFoundError):
        place.stat()  # `exists` may take a refusal for absence.
    return place


def is_remote(place: Location) -> bool:
    return not isinstance(place, Path)


@contextlib.contextmanager
def explaining_failure(place: Location) -> Iterator[None]:
    """Storage clients raise errors of many unrelated types."""
    try:
        yield
    except Exception as error:
        if not is_remote(place):
            raise
        raise RunError(
            f"Could not use {place}: {error}. Check the bucket's name and your credentials: "
            "without any, access is anonymous. Try: gcloud auth application-default login"
        ) from error


def create_once(path: Location, text: str) -> bool:
    """Whether this call made the file. Of several that try at once, just one does."""
    try:
        with (
            path.open("xb")
            if isinstance(path, Path)
            else backend.fsspec_backend.fs(path).open(str(path), "xb") as file
        ):
            file.write(text.encode())
    except FileExistsError:
        return False
    return True


def copy_file(source: Location, destination: Location) -> None:
    with explaining_failure(source if is_remote(source) else destination):
        if not is_remote(destination):
            destination.parent.mkdir(parents=True, exist_ok=True)
        with source.open("rb") as reader, destination.open("wb") as writer:
            shutil.copyfileobj(reader, writer, 2**23)


def _files(place: epath.Path) -> list[epath.Path]:
    if not place.is_dir():
        return [place]
    # Some tools mark a bucket's folder with an empty object, which lists as a nameless child.
    children = sorted(child for child in place.iterdir() if child != place)
    return [file for child in children for file in _files(child)]


def local_copy(place: Location) -> Path:
    """`place` itself, or a download in the cache that is renewed when the original changes."""
    if isinstance(place, Path):
        return place
    with explaining_failure(place):
        files = _files(place)
        versions = [(str(file), (stat := file.stat()).length, stat.mtime) for file in files]
    folder = cache_folder("buckets") / hashlib.sha256(repr(versions).encode()).hexdigest()[:16]
    if not folder.exists():
        # Hosts may share this cache, so each downloads under a name of its own.
        unique = folder.with_name(f"{folder.name}-{os.urandom(4).hex()}")
        with replacing(unique) as scratch:
            for file in files:
                copy_file(file, scratch.joinpath(*file.parts[len(place.parts) - 1 :]))
        try:
            unique.rename(folder)
        except OSError:
            shutil.rmtree(unique)
    return folder / place.name
