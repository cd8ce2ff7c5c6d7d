"""Names of labels and domains: tidied, and refused where two are nearly the same."""

import math
import re
import unicodedata
from typing import Any

import numpy as np

from mscl_jax.core.errors import UserError

SPREADSHEET_ERROR = re.compile(r"#(N/A|(REF|VALUE|DIV/0|NUM|NULL)!|NAME\?)")
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_INVISIBLE = dict.fromkeys(map(ord, "\ufeff\u200b\u200e\u200f"))


def tidy_name(value: Any) -> str:
    """Without stray spaces, and with 1.0 as 1 and TRUE as true."""
    name = " ".join(unicodedata.normalize("NFC", cell_text(value)).translate(_INVISIBLE).split())
    if name.lower() in {"true", "false"}:  # Each program spells a Boolean its own way.
        return name.lower()
    if re.fullmatch(r"-?\d(\.\d+)?[eE]\+0\d", name):  # As NumPy writes numbers.
        name = str(float(name))
    return whole[1] if (whole := re.fullmatch(r"(-?\d+)\.0+", name)) else name


def without_decimal_comma(name: str) -> str:
    """1,0 is 1.0 in much of the world."""
    return whole[1] if (whole := re.fullmatch(r"(-?\d+),00?", name)) else name


def number_in(name: str) -> float | None:
    """However a spreadsheet may spell it, as in 0,5 or 12%."""
    plain = re.sub("^[\u2212\u2013]", "-", name).replace(",", ".").rstrip("% ")
    return float(plain) if _NUMBER.fullmatch(plain) else None


def first_places(names: np.ndarray, places: np.ndarray) -> dict[str, Any]:
    """Where each name first occurs, in that order."""
    first: dict[str, Any] = {}
    for name, place in zip(names, places, strict=True):
        first.setdefault(name, place)
    return first


def refuse_near_namesakes(kind: str, places: dict[str, Any]) -> None:
    first: dict[str, str] = {}
    for name, place in places.items():
        other = first.setdefault(unicodedata.normalize("NFKC", name).casefold().rstrip("."), name)
        if other != name:
            raise UserError(
                f"{place}: the {kind} {name!r} is nearly the same as {other!r} at {places[other]}. "
                f"Spell them alike{', or merge them in data.label_map' * (kind == 'label')}. If "
                "they really differ, set --config.data.case_sensitive_names=true."
            )


def cell_text(value: Any) -> str:
    """A typed cell as a CSV file would have held it."""
    if isinstance(value, str):
        return value
    if isinstance(value, bytes):
        return value.decode(errors="surrogateescape")
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, bool):
        return str(value).lower()
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)
