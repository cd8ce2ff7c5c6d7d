"""Recognises cells that hold several labels."""

import logging
import re
from collections.abc import Collection, Mapping
from typing import Any

from mscl_jax.core.errors import UserError
from mscl_jax.data.names import tidy_name, without_decimal_comma
from mscl_jax.reading.tables.damage import flag_names

_logger = logging.getLogger(__name__)
_SEPARATORS, _DOUBTFUL_SEPARATORS = "#|;,", "+/& "  # Single labels often hold the latter.
_QUOTED = r"""'((?:[^'\\]|\\.)*)'|"((?:[^"\\]|\\.)*)\""""
_ITEM = re.compile(rf"(?:np\.\w+\()?(?:{_QUOTED}|(-?\d+(?:\.\d*)?|True|False))\)?")
_BRACKETS = {"[]", "()", "{}"}
_DECIMAL = re.compile(r"-?\d+,\d\d?")


def listed_labels(cell: Any, separator: str = "") -> list[str] | None:
    """The distinct labels of a cell that is a list, and None for any other cell.

    A list is a real one, one that pandas, NumPy or JSON wrote as text, or labels joined by
    `separator`, which `find_separator` finds from a whole column.
    """
    if isinstance(cell, list | tuple | set | frozenset):
        items = sorted(cell, key=str) if isinstance(cell, set | frozenset) else list(cell)
    elif not isinstance(cell, str):
        return None
    elif (written := _written_items(cell.strip())) is not None:
        items = written
    elif separator and separator in cell:
        items = cell.split(separator)
    else:
        return None
    if any(isinstance(item, list | tuple | dict) for item in items):
        return None
    return list(dict.fromkeys(filter(None, map(tidy_name, items))))


def _written_items(text: str) -> list[str] | None:
    if text[:1] + text[-1:] not in _BRACKETS:
        return None
    inner = text[1:-1]
    if text[0] == "(" and "," not in inner:  # Such as "(1)", which is no tuple.
        return None
    if not _ITEM.sub("", inner).strip(", \r\n"):
        return [_unescaped("".join(groups)) for groups in _ITEM.findall(inner)]
    # Spark and Java write no quotes. Without a comma, "[deleted]" is a name.
    return inner.split(",") if text[0] == "[" and "," in inner else None


def _unescaped(text: str) -> str:
    def plain(code: re.Match[str]) -> str:
        return chr(int(code[1][1:], 16)) if len(code[1]) > 1 else code[1]

    halves = re.sub(r"""\\(u[0-9a-fA-F]{4}|x[0-9a-fA-F]{2}|['"\\/])""", plain, text)
    return halves.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def find_separator(names: Collection[str], among: str = _SEPARATORS) -> str:
    """What joins the labels in these cells, or nothing if each seems to be one label."""
    return next((separator for separator in among if _joined(names, separator)), "")


def guess_separator(cells: Collection[str], known: Collection[str]) -> str:
    """As `find_separator`, for cells that the user has said may hold several labels."""
    names = {*cells, *known}
    inside = [s for s in _SEPARATORS if any(s in cell.strip(s) for cell in cells)]
    found = find_separator(names) or "".join(inside) or find_separator(names, _DOUBTFUL_SEPARATORS)
    if len(found) > 1:
        raise UserError(
            f"The labels could be joined by any of {inside}. Name one, or none, in "
            f"{flag_names('label_separator')}."
        )
    return found


def _joined(names: Collection[str], separator: str) -> list[str]:
    """Those whose parts all occur alone, or together in another order. `Sci/Tech` is neither."""
    with_separator = [name for name in names if separator in name]
    if separator == "," and all(re.fullmatch(r"-?\d+,[05]0?", name) for name in with_separator):
        return []  # Whole and half stars, with a decimal comma.
    by_parts: dict[frozenset[str], list[str]] = {}
    for name in with_separator:
        by_parts.setdefault(frozenset(listed_labels(name, separator) or []), []).append(name)
    return [
        name
        for parts, spellings in by_parts.items()
        if len(parts) > 1 and (len(spellings) > 1 or all(part in names for part in parts))
        for name in spellings
    ]


def several_labels(place: Any, cell: Any, other_remedy: str = "") -> UserError:
    return UserError(
        f"{place}: the label must be one value, and {str(cell)[:200]} reads as a list. For texts "
        f"with several labels or none, set --config.data.multi_label=true.{other_remedy}"
    )


def refuse_joined_labels(places: Mapping[str, Any]) -> None:
    """`places` says where each label first occurs."""
    remedy = " If it is one label, give it another name in data.label_map."
    if separator := find_separator(places):
        name = _joined(places, separator)[0]
        raise several_labels(places[name], repr(name), remedy)
    suspects = [name for s in _DOUBTFUL_SEPARATORS for name in _joined(places, s)]
    suspects += [name for s in _SEPARATORS for name in _sharing_a_part(places, s)]
    if suspects:
        _logger.warning(
            "Labels such as %s look like several joined, and each is read as one class. For texts "
            "with several labels, set data.multi_label.",
            suspects[:3],
        )


def _sharing_a_part(names: Collection[str], separator: str) -> list[str]:
    """Those with a part that is a label too, or that comes first in one and later in another."""
    lists = {name: listed_labels(name, separator) or [] for name in names if separator in name}
    lists = {n: parts for n, parts in lists.items() if parts[1:] and not _DECIMAL.fullmatch(n)}
    shared = {p[0] for p in lists.values()} & {part for p in lists.values() for part in p[1:]}
    return [name for name, parts in lists.items() if any(p in shared or p in names for p in parts)]


def whole_numbers(places: Mapping[str, Any]) -> dict[str, str]:
    """Renames 1,0 to 1 among one table's labels, if they all have a decimal comma."""
    whole = {name: short for name in places if (short := without_decimal_comma(name)) != name}
    if whole and (find_separator(places, ",") or not all(map(_DECIMAL.fullmatch, places))):
        name = next(iter(whole))
        remedy = f" If it is the number {whole[name]}, set data.label_map={name}:{whole[name]}."
        raise several_labels(places[name], repr(name), remedy)
    return whole
