"""The texts that adaptation may see. No label is among them."""

import dataclasses
import itertools
import logging
from collections.abc import Callable
from typing import Any

import numpy as np

from mscl_jax.config.root import Config
from mscl_jax.core.errors import require
from mscl_jax.core.storage import local_copy, locate
from mscl_jax.data.config import DataConfig
from mscl_jax.data.examples import Example, Examples
from mscl_jax.data.names import cell_text
from mscl_jax.data.texts import Text
from mscl_jax.reading.labelled import too_large
from mscl_jax.reading.tables.limits import MAX_BYTES
from mscl_jax.reading.tables.reading import read_table
from mscl_jax.reading.tables.table import Table, TableOptions, column_key, is_blank

_logger = logging.getLogger(__name__)
UNLABELLED = "(unlabelled)"  # Stands for a domain, among a run's hashes of its data.
_SIDES = ["source", "target"]


@dataclasses.dataclass(frozen=True)
class TargetTexts:
    pools: list[np.ndarray]  # One for each target domain.
    pairs: np.ndarray  # [pairs, 2]: a source-language text and its translation.

    def as_examples(self) -> Examples:
        """For a hash and a vocabulary."""
        texts = itertools.chain(*self.pools, self.pairs.flat)
        return Examples.of(Example(text, "", UNLABELLED) for text in texts)


def load_target_texts(config: Config, targets: Examples, adaptation: str) -> TargetTexts:
    """There are none for a method without `adaptation`."""
    adapt, pairs = config.adapt, np.empty((0, 2), object)
    if not adaptation:
        if adapt.unlabelled or adapt.parallel:
            _logger.warning("%s does not adapt, and reads no adapt.* file.", config.method)
        return TargetTexts([], pairs)
    if adapt.unlabelled:
        pools = [read_texts("adapt.unlabelled", adapt.unlabelled, config.data)]
    else:
        parts = targets[targets.splits == "train"].by_domain().values()
        pools = [np.sort(part.texts) for part in parts]  # A corpus's order may follow its labels.
        require(
            bool(pools),
            f"{config.method} needs target text. Set adapt.unlabelled to a table of it, or "
            "data.target to a domain that has training rows.",
        )
    return TargetTexts(pools, _pairs(config) if adaptation == "cldfa" else pairs)


def read_texts(field: str, name: str, data: DataConfig) -> np.ndarray:
    options = TableOptions(data.text_column, encoding=data.encoding, pair_column=data.pair_column)
    table = _open(field, name, options)
    return _read(table, lambda number, cells: [table.text(number, cells)])[:, 0]


def _pairs(config: Config) -> np.ndarray:
    require(not config.data.pair_column, "cldfa translates single texts. Use cfd or man_moe.")
    require(
        bool(config.adapt.parallel),
        "cldfa needs adapt.parallel: a table of translations, with the columns source and target.",
    )
    options = TableOptions("source", encoding=config.data.encoding)
    table = _open("adapt.parallel", config.adapt.parallel, options)
    names = [column_key(name) for name in table.header]
    require(
        all(names.count(side) == 1 for side in _SIDES),
        f"{table.name} needs the columns source and target, and has {str(table.header)[:300]}.",
    )
    pairs = _read(table, lambda _, cells: [cell_text(cells[names.index(s)]) for s in _SIDES])
    require(len(set(pairs[:, 1])) > 1, f"{table.name} needs two different translations or more.")
    return pairs


def _open(field: str, name: str, options: TableOptions) -> Table:
    place = locate(name)
    require(place.exists() and not place.is_dir(), f"{field} names {place}, which is not a file.")
    path = local_copy(place)
    if path.stat().st_size > MAX_BYTES:
        raise too_large(name)
    return read_table(path, options)


def _read(table: Table, texts_of: Callable[[int, list[Any]], list[Text]]) -> np.ndarray:
    rows = []
    for number, cells in table.rows():
        if not is_blank(cells):
            rows.append(texts_of(number, cells))
            is_whole = all(str(text).strip() for text in rows[-1])
            require(is_whole, f"{table.place(number)}: a text is blank. Fill it or drop the row.")
    require(bool(rows), f"{table.name} has no rows.")
    return np.array(rows, object)
