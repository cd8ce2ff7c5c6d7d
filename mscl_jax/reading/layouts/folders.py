"""The layouts of a folder of labelled texts."""

import csv
import logging
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePath

from mscl_jax.core.errors import UserError, require
from mscl_jax.reading.corpora.corpus import walk
from mscl_jax.reading.labelled import Part
from mscl_jax.reading.layouts.file_names import (
    ONLY_DOMAIN,
    SPLITS,
    name_paths,
    name_stems,
    refuse_missing_shards,
    stem,
)
from mscl_jax.reading.tables import limits
from mscl_jax.reading.tables.decoding import find_encoding, first_bytes, read_chunks, read_lines
from mscl_jax.reading.tables.fasttext import is_fasttext
from mscl_jax.reading.tables.header import names_label
from mscl_jax.reading.tables.reading import SUFFIXES, plain_name, read_table
from mscl_jax.reading.tables.table import Row, Table, TableOptions

_logger = logging.getLogger(__name__)
_MOST_NAMED = 10
_UNREADABLE_SHEETS = {".xls", ".xlsb", ".ods", ".numbers"}


def is_table(path: Path) -> bool:
    # Excel keeps a ~$ file beside an open workbook.
    return plain_name(path).suffix.lower() in SUFFIXES and not path.name.startswith("~$")


def holds_rows(path: Path) -> bool:
    """fastText's files have no suffix of their own."""
    try:
        return is_table(path) or (path.is_file() and is_fasttext(first_bytes(path)))
    except (UserError, OSError):
        return False  # It is then listed among the files that are not read.


def folder_parts(root: Path, options: TableOptions) -> list[Part]:
    """A table for each domain; or `DOMAIN/SPLIT` files; or `DOMAIN/LABEL/DOCUMENT` files."""
    files = list(walk(root))
    tables = [path for path in files if path.parent == root and holds_rows(path)]
    below = [path for path in files if path.parent != root]
    require(
        not (tables and below),
        f"{root} holds both tables and folders, so which are the data is unclear. Name one table "
        f"as data.path, or several with a pattern such as '{root}/*.csv'.",
    )
    split_files = [path for path in below if _split_of(path) and path.parent.parent == root]
    # A file beside folders, such as a README, is in no label's folder.
    inner = {parent for path in below for parent in path.parent.parents}
    documents = [path for path in below if path.parent not in inner]
    nested = {} if split_files else _nested_splits(root, documents)
    used = tables or split_files or list(nested.values()) or documents
    require(bool(used), f"{root} holds no table ({', '.join(SUFFIXES)}) and no folders of texts.")
    check_unread({p.relative_to(root): p for p in sorted(set(files) - set(used))}, options)

    if tables:
        return parts_in_one_folder({path: path for path in tables}, options)
    if split_files:
        return [(_split_table(p, options), p.parent.name, _split_of(p)) for p in split_files]
    return parts_at(nested, options) if nested else [(_documents(root, documents, options), "", "")]


def parts_in_one_folder(files: Mapping[PurePath, Path], options: TableOptions) -> list[Part]:
    """Each file is under the name that gives its domain and split."""
    names = [path.name for path in files.values()]
    more = f" and {len(names) - _MOST_NAMED} more" * (len(names) > _MOST_NAMED)
    _logger.info("Reading %s%s.", ", ".join(names[:_MOST_NAMED]), more)
    refuse_missing_shards(list(files))
    named = zip(files.values(), name_stems(list(map(stem, files))), strict=True)
    return [(read_table(path, options), *naming) for path, naming in named]


def parts_at(files: Mapping[PurePath, Path], options: TableOptions) -> list[Part]:
    """The same for files in several folders."""
    refuse_missing_shards(list(files))
    named = zip(files.values(), name_paths(list(files)), strict=True)
    return [(read_table(path, options), *naming) for path, naming in named]


def check_unread(files: Mapping[PurePath, Path], options: TableOptions) -> None:
    """Each file is under the name to show for it."""
    for path in files.values():
        require(
            not _looks_labelled(path, options),
            f"{path} looks like data, but its name or place would leave it unread. Save it as the "
            "other files are, or move it away, or name the files to read with a pattern.",
        )
    if files:
        shown = ", ".join(map(str, list(files)[:_MOST_NAMED]))
        _logger.warning("Not reading %d other files: %s.", len(files), shown)


def _looks_labelled(path: Path, options: TableOptions) -> bool:
    if path.name.startswith("~$"):
        return False
    if plain_name(path).suffix.lower() in _UNREADABLE_SHEETS:
        return True
    try:
        header = read_table(path, options).header
    except (UserError, OSError, csv.Error):
        return False
    return options.is_header(header) and names_label(header, options)


def _nested_splits(root: Path, paths: list[Path]) -> dict[PurePath, Path]:
    """Tables such as `data/train-00000-of-00002.parquet`, as a dataset on the hub keeps them."""
    tables: dict[PurePath, Path] = {p.relative_to(root): p for p in paths if is_table(p)}
    return tables if tables and any(split for _, split in name_paths(list(tables))) else {}


def _split_of(path: Path) -> str:
    return SPLITS.get(plain_name(path).stem.lower(), "")


def _split_table(path: Path, options: TableOptions) -> Table:
    """A table, or lines of a label, a tab and a text, as the MSCL authors keep their data."""
    is_other_table = is_table(path) and plain_name(path).suffix.lower() != ".tsv"
    if is_other_table or options.positions("text") or is_fasttext(first_bytes(path)):
        return read_table(path, options)
    encoding = find_encoding(path, options.encoding)
    if options.is_header(next(read_lines(path, encoding), "").split("\t")):
        return read_table(path, options)

    def rows() -> Iterator[Row]:
        for number, line in enumerate(read_lines(path, encoding), 1):
            label, tab, text = line.rstrip("\r\n").partition("\t")
            if line.strip() and not tab:
                table.damage.found(number, "expected a label, a tab and a text", "Mend that line.")
            else:
                yield number, [label, text]

    fixed_columns = TableOptions(skip_damaged_lines=options.skip_damaged_lines)
    table = Table(str(path), ["label", "text"], rows, fixed_columns)
    return table


def place_in_tree(root: Path, path: Path) -> tuple[str, str, str]:
    """The label, domain and split that a document's folders give. A domain may be several deep."""
    *folders, label = path.relative_to(root).parts[:-1]
    split = next((SPLITS[name.lower()] for name in folders if name.lower() in SPLITS), "")
    return label, "/".join(n for n in folders if n.lower() not in SPLITS) or ONLY_DOMAIN, split


def _documents(root: Path, paths: list[Path], options: TableOptions) -> Table:
    if table := next(filter(is_table, paths), None):
        pattern = Path(root, *["*"] * (len(table.relative_to(root).parts) - 1), f"*{table.suffix}")
        raise UserError(
            f"{table} is a table among documents. Give its folder as data.path, or a pattern "
            f"such as '{pattern}'."
        )

    def rows() -> Iterator[Row]:
        for number, path in enumerate(paths, 1):
            yield number, [_document(path, options), *place_in_tree(root, path)]

    return Table(str(root), ["text", "label", "domain", "split"], rows, TableOptions(), "document")


def _document(path: Path, options: TableOptions) -> str:
    chunks, size = [], 0
    for chunk in read_chunks(path, find_encoding(path, options.encoding)):
        chunks.append(chunk)
        if (size := size + len(chunk)) > limits.MAX_CELL_CHARACTERS:
            raise limits.cell_too_long(str(path))
    return "".join(chunks)
