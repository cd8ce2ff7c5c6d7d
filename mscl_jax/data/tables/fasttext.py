"""fastText's files: a text on each line, with its labels as words that begin with `__label__`."""

import dataclasses
import re
from collections.abc import Iterator
from pathlib import Path

from mscl_jax.data.tables.decoding import find_encoding, read_lines
from mscl_jax.data.tables.table import Row, Table, TableOptions

# A spreadsheet puts its own separator after the label.
_LABEL = re.compile(r"(?<![^\s\ufeff])__label__([^\s,;]+)[,;]?\s*")


def is_fasttext(start: bytes) -> bool:
    """From a file's first bytes, in any encoding that Windows saves."""
    lines = start.replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe \t\r\n").splitlines()
    first = lines[0].decode("latin-1") if lines else ""
    return not first.startswith(("{", "[")) and bool(_LABEL.search(first))


def read_fasttext(path: Path, name: str, options: TableOptions) -> Table:
    encoding = find_encoding(path, options.encoding)

    def rows() -> Iterator[Row]:
        for number, line in enumerate(read_lines(path, encoding), 1):
            if line.strip():
                labels, text = _LABEL.findall(line), _LABEL.sub("", line).strip()
                yield number, [labels if len(labels) > 1 else "".join(labels), text]

    own_columns = dataclasses.replace(options, text_column="", label_column="")
    return Table(name, ["label", "text"], rows, own_columns)
