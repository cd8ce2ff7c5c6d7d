"""Tables that a pattern such as `events/*/*labelled.csv` names."""

import logging
import re
from pathlib import Path, PurePath

from mscl_jax.core.errors import require
from mscl_jax.core.storage import explaining_failure, local_copy, locate
from mscl_jax.reading.corpora.corpus import walk
from mscl_jax.reading.labelled import Part
from mscl_jax.reading.layouts.folders import check_unread, holds_rows, parts_at
from mscl_jax.reading.layouts.saved_datasets import is_saved_dataset, saved_files
from mscl_jax.reading.tables.table import TableOptions

_logger = logging.getLogger(__name__)
_WILDCARD = re.compile(r"[*?[]")


def is_glob(name: str) -> bool:
    """A file's own name may hold brackets."""
    return bool(_WILDCARD.search(name)) and ("://" in name or not locate(name).exists())


def fixed_folder(pattern: str) -> str:
    """The folder that holds every match, with its last slash."""
    return "".join(_WILDCARD.split(pattern)[0].rpartition("/")[:2])


def glob_parts(pattern: str, options: TableOptions) -> list[Part]:
    folder = fixed_folder(pattern)
    root, inner = locate(folder or "."), pattern.removeprefix(folder).rstrip("/")
    require(
        all("**" not in part or part == "**" for part in inner.split("/")),
        f"In data.path, ** stands for folders and needs slashes around it: {pattern}.",
    )
    with explaining_failure(root):
        matches = {PurePath(*m.parts[len(root.parts) :]): m for m in root.glob(inner)}
    files: dict[PurePath, Path] = {}
    for name in sorted(matches):
        if any(part.startswith((".", "~$")) and part != ".." for part in name.parts):
            continue
        if not (path := local_copy(matches[name])).is_dir():
            files[name] = path
        elif is_saved_dataset(path):
            files |= {name / shard: file for shard, file in saved_files(path).items()}
        else:
            files |= {name / file.relative_to(path): file for file in walk(path)}
    require(bool(files), f"data.path names {pattern}, which matches no file.")
    # A pattern such as *.txt may name nothing but tables with an unusual suffix.
    tables = {name: path for name, path in files.items() if holds_rows(path)} or files
    check_unread({name: path for name, path in files.items() if name not in tables}, options)
    _logger.info("Reading %d files that match %s.", len(tables), pattern)
    return parts_at(tables, options)
