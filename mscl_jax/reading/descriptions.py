"""Sentences that say what labels mean."""

import os
from collections.abc import Mapping

from mscl_jax.core.errors import require
from mscl_jax.data.names import cell_text, tidy_name
from mscl_jax.reading.tables.reading import open_table
from mscl_jax.reading.tables.table import TableOptions, is_blank


def read_descriptions(source: str | os.PathLike[str] | Mapping[str, str]) -> list[tuple[str, str]]:
    """Pairs of a label and a sentence, from a table with `label` and `description`."""
    if isinstance(source, str | os.PathLike):
        with open_table(os.fspath(source), TableOptions(text_column="description")) as table:
            at, rows = table.column("label"), [r for r in table.rows() if not is_blank(r[1])]
            pairs = [(cells[at], table.text(number, cells)) for number, cells in rows]
        require(bool(pairs), f"{os.fspath(source)} has no descriptions.")
    else:
        pairs = list(source.items())
    found = [(tidy_name(label), cell_text(words).strip()) for label, words in pairs]
    require(all(map(all, found)), "Every description needs a label and some words.")
    return found
