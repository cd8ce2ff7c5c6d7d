"""Corpora for language identification. The byte-CNN gets back exactly the bytes of each file."""

from collections.abc import Iterator
from pathlib import Path

from mscl_jax.core.errors import require
from mscl_jax.data.examples import Example
from mscl_jax.reading.corpora.corpus import walk
from mscl_jax.reading.layouts.folders import place_in_tree

_INDEX_COLUMNS = ["document", "encoding", "language", "fold"]


def indexed_folders(root: Path) -> list[Path]:
    """Each flat folder NAME with a NAME.meta beside it, as Baldwin and Lui 2010 publish theirs."""
    folders = [root, *(index.with_suffix("") for index in sorted(root.rglob("[!.]*.meta")))]
    return [folder for folder in folders if folder.is_dir() and _index_of(folder).is_file()]


def read_documents(root: Path) -> Iterator[Example]:
    """From indexed folders, and from DOMAIN/LANGUAGE/DOCUMENT files beside them."""
    indexed = indexed_folders(root)
    for folder in indexed:
        yield from _read_indexed(folder)
    indexes = set(map(_index_of, indexed))
    for path in walk(root):
        if path.parent not in [root, *indexed] and path not in indexes:
            require(
                path.parent.parent != root,
                f"{path} is not at DOMAIN/LANGUAGE/DOCUMENT, and there is no "
                f"{_index_of(path.parent).name} to give its language.",
            )
            yield Example(_text(path), *place_in_tree(root, path))


def _index_of(folder: Path) -> Path:
    return folder.parent / f"{folder.name}.meta"


def _text(path: Path) -> str:
    return path.read_bytes().decode("utf-8", errors="surrogateescape")


def _read_indexed(folder: Path) -> Iterator[Example]:
    index, unread = _index_of(folder), {str(p.relative_to(folder)): p for p in walk(folder)}
    for number, line in enumerate(index.read_text("utf-8-sig", "surrogateescape").split("\n"), 1):
        if not line.strip():
            continue
        cells = [cell.strip() for cell in line.split("\t")]
        require(
            len(cells) == len(_INDEX_COLUMNS) and bool(cells[2]),
            f"{index}, line {number}: expected {', '.join(_INDEX_COLUMNS)}, separated by tabs.",
        )
        name, _, language, _ = cells
        require(
            name in unread,
            f"{index}, line {number}: {name} is not in {folder}, or is listed twice.",
        )
        yield Example(_text(unread.pop(name)), language, folder.name)
    require(
        not unread,
        f"{index} gives no language for {len(unread)} files, such as {[*unread][:3]}. "
        "List them, or move them away.",
    )
