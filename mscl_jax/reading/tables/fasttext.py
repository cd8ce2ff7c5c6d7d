"""fastText's files: a text on each line, with its labels as words that begin with `__label__`."""

import dataclasses
import re
from collections.abc import Iterator
from pathlib import Path

from mscl_jax.reading.tables.decoding import find_encoding, read_lines
from mscl_jax.reading.tables.table import Row, Table, TableOptions

# A spreadsheet puts its own separator after the label, and may put quotes around either cell.
_LABEL = re.compile(r'(?<![^\s\ufeff])"?__label__([^\s,;"]+)"?[,;]?\s*', re.IGNORECASE)
_QUOTED_TEXT = re.compile(r'(?<=[\t,;])"((?:[^"]|"")*+)"$')
_LINES_SEEN = 20


def is_fasttext(start: bytes) -> bool:
    """From a file's first bytes, in any encoding that Windows saves."""
    plain = start.replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe \t\r\n")
    if not plain or plain.startswith((b"{", b"[")):
        return False
    lines = [line.decode("latin-1") for line in plain.splitlines()[:_LINES_SEEN]]
    others = [line for line in lines if not _LABEL.search(line)]
    if lines[0] not in others:
        return True
    # A table may have such labels in a column, under its header.
    has_header = any(TableOptions().is_header(re.split("[,;\t|]", line)) for line in others)
    return len(others) < len(lines) / 2 and not has_header


def read_fasttext(path: Path, name: str, options: TableOptions) -> Table:
    encoding = find_encoding(path, options.encoding)

    def rows() -> Iterator[Row]:
        for number, line in enumerate(read_lines(path, encoding), 1):
            if line.strip():
                plain = _QUOTED_TEXT.sub(lambda q: " " + q[1].replace('""', '"'), line.rstrip())
                labels, text = _LABEL.findall(plain), _LABEL.sub("", plain).strip()
                yield number, [labels if len(labels) > 1 else "".join(labels), text]

    fixed_columns = dataclasses.replace(options, label_column="", trained_text_column="")
    return Table(name, ["label", "text"], rows, fixed_columns)
