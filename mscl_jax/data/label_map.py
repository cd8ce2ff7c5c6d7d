"""`data.label_map`, which merges, renames and drops labels."""

import collections
import dataclasses
import logging
from collections.abc import Mapping
from typing import Any

import numpy as np

from mscl_jax.core.errors import require, unknown
from mscl_jax.data.examples import Examples
from mscl_jax.data.labels import Label
from mscl_jax.data.names import tidy_name, without_decimal_comma

_logger = logging.getLogger(__name__)


def parse_label_map(text: str) -> dict[str, str]:
    """`OLD:NEW` pairs, with nothing as NEW to drop. OLD may hold commas and colons."""
    mapping: dict[str, str] = {}
    start = ""
    for piece in text.split(","):
        old, colon, new = piece.rpartition(":")
        if not colon:
            start += f"{piece}," * bool(start or piece.strip())
            continue
        old, new, start = tidy_name(start + old), tidy_name(new), ""
        require(mapping.setdefault(old, new) == new, f"data.label_map names {old!r} twice.")
    require(
        not start,
        f"data.label_map has no colon after {start[:-1]!r}. Write OLD:NEW to rename a label and "
        "OLD: to drop its rows, with commas between.",
    )
    return mapping


def map_labels(examples: Examples, text: str, needs_every_label: bool = True) -> Examples:
    """Each label is mapped once, so `a:b,b:a` swaps two."""
    if not (mapping := parse_label_map(text)):
        return examples
    counts = collections.Counter(examples.labels)
    # A file may spell 1 as 1,0.
    keys = {name: name if name in mapping else without_decimal_comma(name) for name in counts}
    absent = [old for old in mapping if old not in keys.values()]
    if absent and needs_every_label:
        raise unknown("label in data.label_map", absent[0], counts)
    changes = {name: mapping[key] for name, key in keys.items() if key in mapping}
    dropped = {name for name, new in changes.items() if not new}
    kept = examples[np.array([name not in dropped for name in examples.labels], bool)]
    require(len(kept) > 0 or not dropped, "data.label_map drops every row.")
    mapped = renamed(kept, changes)
    lines = [
        f"{n!r} -> {repr(new) if new else 'dropped'}: {counts[n]}" for n, new in changes.items()
    ]
    totals = collections.Counter(mapped.labels)
    lines += [f"{new!r} now has {totals[new]}" for new in dict.fromkeys(changes.values()) if new]
    _logger.warning(
        "data.label_map keeps %d of %d rows.\n  %s", len(kept), len(examples), "\n  ".join(lines)
    )
    return mapped


def renamed(examples: Examples, names: Mapping[Any, Label]) -> Examples:
    labels = np.array([names.get(name, name) for name in examples.labels], object)
    return dataclasses.replace(examples, labels=labels)
