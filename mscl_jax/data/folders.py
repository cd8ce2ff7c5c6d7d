"""The layouts of a folder of labelled texts."""

import logging
from collections.abc import Iterator
from pathlib import Path

from mscl_jax.data.corpora.corpus import walk
from mscl_jax.data.labelled import ONLY_DOMAIN, SPLITS, split_in_name
from mscl_jax.data.tables.decoding import find_encoding, read_lines
from mscl_jax.data.tables.reading import SUFFIXES, plain_name, read_table
from mscl_jax.data.tables.table import Row, Table, TableOptions
from mscl_jax.errors import UserError, require

_logger = logging.getLogger(__name__)

Part = tuple[Table, str, str]  # With its domain and its split.


def is_table(path: Path) -> bool:
    # Excel keeps a ~$ file beside an open workbook.
    return plain_name(path).suffix.lower() in SUFFIXES and not path.name.startswith("~$")


def folder_parts(root: Path, options: TableOptions) -> list[Part]:
    """A table for each domain; or `DOMAIN/SPLIT` files; or `DOMAIN/LABEL/DOCUMENT` files."""
    files = list(walk(root))
    tables = [path for path in files if path.parent == root and is_table(path)]
    below = [path for path in files if path.parent != root]
    require(
        not (tables and below),
        f"{root} holds both tables and folders, so which are the data is unclear. Name one table "
        "as data.path, or move the tables or the folders away.",
    )
    split_files = [path for path in below if _split_of(path) and path.parent.parent == root]
    # A file beside folders, such as a README, is in no label's folder.
    inner = {parent for path in below for parent in path.parent.parents}
    documents = [path for path in below if path.parent not in inner]
    used = tables or split_files or documents
    require(bool(used), f"{root} holds no table ({', '.join(SUFFIXES)}) and no folders of texts.")
    if others := sorted(str(path.relative_to(root)) for path in set(files) - set(used)):
        _logger.warning("Not reading %d other files: %s.", len(others), ", ".join(others[:10]))

    if tables:
        _logger.info("Reading %s from %s.", ", ".join(path.name for path in tables), root)
        return [(read_table(path, options), *_domain_and_split(path, tables)) for path in tables]
    if split_files:
        return [(_split_table(p, options), p.parent.name, _split_of(p)) for p in split_files]
    return [(_documents(root, documents, options), "", "")]


def _split_of(path: Path) -> str:
    return SPLITS.get(plain_name(path).stem.lower(), "")


def _domain_and_split(path: Path, tables: list[Path]) -> tuple[str, str]:
    """`books_train` is a split of `books` if that has another file; a lone `test_kits` is not."""
    split, rest = split_in_name(name := plain_name(path).stem)
    namesakes = [other for other in tables if split_in_name(plain_name(other).stem)[1] == rest]
    return (rest or ONLY_DOMAIN, split) if len(namesakes) > 1 or not rest else (name, "")


def _split_table(path: Path, options: TableOptions) -> Table:
    """A table, or lines of a label, a tab and a text, as the MSCL authors keep their data."""
    if is_table(path) and plain_name(path).suffix.lower() != ".tsv":
        return read_table(path, options)
    encoding = find_encoding(path, options.encoding)
    if options.is_header(next(read_lines(path, encoding), "").split("\t")):
        return read_table(path, options)

    def rows() -> Iterator[Row]:
        for number, line in enumerate(read_lines(path, encoding), 1):
            label, tab, text = line.rstrip("\r\n").partition("\t")
            if line.strip() and not tab:
                raise UserError(f"{path}, line {number}: expected a label, a tab and a text.")
            yield number, [label, text]

    return Table(str(path), ["label", "text"], rows, TableOptions())


def place_in_tree(root: Path, path: Path) -> tuple[str, str, str]:
    """The label, domain and split that a document's folders give. A domain may be several deep."""
    *folders, label = path.relative_to(root).parts[:-1]
    split = next((SPLITS[name.lower()] for name in folders if name.lower() in SPLITS), "")
    return label, "/".join(n for n in folders if n.lower() not in SPLITS) or ONLY_DOMAIN, split


def _documents(root: Path, paths: list[Path], options: TableOptions) -> Table:
    if table := next(filter(is_table, paths), None):
        raise UserError(f"{table} is a table among documents. Give its folder as data.path.")

    def rows() -> Iterator[Row]:
        for number, path in enumerate(paths, 1):
            text = "".join(read_lines(path, find_encoding(path, options.encoding)))
            yield number, [text, *place_in_tree(root, path)]

    return Table(str(root), ["text", "label", "domain", "split"], rows, TableOptions(), "document")
