"""Rows whose label only stands in for one, as -1 does in the test files of many benchmarks."""

import collections
import dataclasses
import logging
import re
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from mscl_jax.core.errors import UserError
from mscl_jax.data.examples import Examples
from mscl_jax.data.names import number_in
from mscl_jax.reading.tables.damage import flag_names

_logger = logging.getLogger(__name__)
_NO_LABEL = re.compile(
    r"|[-\u2212\u2013](1|100|9+)|\(1\)|1-|\?+|-+|#n/a|nan|<na>|unlabell?ed|no[ _]label",
    re.IGNORECASE,
)
# These may be real classes, so they count only among numbers, or where a whole held-out split has
# them.
_PERHAPS_NO_LABEL = re.compile(
    r"none|null|n/?a|unk|unknown|hidden|missing|tbd|todo|test|dummy|placeholder|x+|_+|9{2,}",
    re.IGNORECASE,
)
# Too seldom real to be trained on unasked, and too often to be left out unasked.
_LIKELY_NO_LABEL = re.compile(r"n/a|null|tbd|\\n|\.+|_+|[\u2013\u2014]|<unk>", re.IGNORECASE)
_HELD_OUT = {"validation", "test"}

Group = tuple[str, str, str]  # A table, and one domain and split in it.


def without_unlabelled(examples: Examples, real: Collection[str]) -> Examples:
    """A domain that is left with training rows alone is split anew, to have validation rows."""
    written = list(map(str, examples.labels))
    names = set(written)
    if not any(_NO_LABEL.fullmatch(name) or _PERHAPS_NO_LABEL.fullmatch(name) for name in names):
        return examples
    tables = (place.table for place in examples.places)
    groups = list(zip(tables, examples.domains, examples.splits, strict=True))
    labels: dict[Group, collections.Counter[str]] = collections.defaultdict(collections.Counter)
    for group, label in zip(groups, written, strict=True):
        labels[group][label] += 1
    unlabelled = {(group, name) for group, name in _find_unlabelled(labels) if name not in real}
    _report(unlabelled, labels)

    rows = zip(groups, written, strict=True)
    kept = examples[np.array([row not in unlabelled for row in rows], bool)]
    bereft = {domain for (_, domain, split), _ in unlabelled if split in _HELD_OUT}
    bereft -= set(kept.domains[(kept.splits == "validation") | (kept.splits == "test")])
    is_open = np.array([domain in bereft for domain in kept.domains], bool)
    return dataclasses.replace(kept, splits=np.where(is_open, "", kept.splits))


def _find_unlabelled(labels: dict[Group, collections.Counter[str]]) -> set[tuple[Group, str]]:
    training = {group: found for group, found in labels.items() if group[2] not in _HELD_OUT}
    trained_domains = {domain for _, domain, _ in training}
    # With a file for each class, no file mixes labels, and the one of -1 is a class like the rest.
    mixed = {name for found in training.values() if len(found) > 1 for name in found}

    alone = {name for found in training.values() for name in found} - mixed
    trained = mixed | {name for name in alone if not (mixed and _NO_LABEL.fullmatch(name))}

    def is_unlabelled(group: Group, name: str) -> bool:
        (_, domain, split), is_throughout = group, len(labels[group]) == 1
        is_marker = bool(_NO_LABEL.fullmatch(name))
        if split not in _HELD_OUT:
            return name not in trained
        if name in trained or not trained:
            return False
        if is_throughout:
            return is_marker or bool(_PERHAPS_NO_LABEL.fullmatch(name))
        return is_marker and bool(name) and domain in trained_domains

    return {(g, name) for g, found in labels.items() for name in found if is_unlabelled(g, name)}


def _report(
    unlabelled: set[tuple[Group, str]], labels: dict[Group, collections.Counter[str]]
) -> None:
    counts: collections.Counter[tuple[str, str, str]] = collections.Counter()
    for group, name in sorted(unlabelled):
        counts[group[0], group[2], name] += labels[group][name]
    for (table, split, name), count in counts.items():
        _logger.warning(
            "%s: %d %s are unlabelled (%s), and are left out.",
            table, count, f"{split} rows".strip(),
            f"their label is {name!r}" if name else "their label is empty",
        )  # fmt: skip


def is_placeholder(name: str) -> bool:
    return any(kind.fullmatch(name) for kind in [_NO_LABEL, _LIKELY_NO_LABEL, _PERHAPS_NO_LABEL])


def refuse_placeholders(places: Mapping[str, Any], real: Collection[str]) -> None:
    """Those that are mixed with real labels. `places` says where each label first occurs."""
    names = {*places, *real}
    others = [number_in(name) for name in names if not is_placeholder(name)]
    numbers = [] if None in others else [number for number in others if number is not None]

    def stands_in(name: str) -> bool:
        if _NO_LABEL.fullmatch(name) or _LIKELY_NO_LABEL.fullmatch(name):
            return not _is_on_scale(name, names, numbers)
        return len(numbers) > 1 and is_placeholder(name) and not _is_on_scale(name, names, numbers)

    if found := [name for name in places if name not in real and stands_in(name)]:
        dropped, kept = (",".join(f"{name}:{name * n}" for name in found) for n in [0, 1])
        raise UserError(
            f"{places[found[0]]}: {' and '.join(map(repr, found))} may only mark rows that have "
            f"no label. In {flag_names('label_map')}, give '{dropped}' to drop them, or '{kept}' "
            "if they are real labels."
        )


def _is_on_scale(name: str, names: Collection[str], numbers: list[float]) -> bool:
    """-1 is on the scale -1, 0, 1. Beside 0, 1, 2 it is not, since nothing mirrors the 2."""
    if set(name) == {"-"}:
        return name.replace("-", "+") in names
    if (number := number_in(name)) is None or not numbers:
        return False
    if number > 0:
        return 2 * max(numbers) >= number
    is_mirrored = max(numbers) == -number or (number == -1 and max(numbers) < 1)
    return is_mirrored or 2 * min(numbers) <= number
