"""The form of a text, whatever it says: its length, its kinds of character, and its two ends."""

import unicodedata
from collections.abc import Sequence

import numpy as np

from mscl_jax.data.texts import Text, sides

# A stored `Novelty` depends on all of these.
_MARKS = [
    " ",
    "\n",
    ".",
    "!?",
    ",",
    "'\"\u2019\u201c\u201d",
    "([{<",
    ":;",
    "-_",
    "/\\",
    "@",
    "#",
    "*=`|",
]
_CAPITAL, _DIGIT, _SYMBOL, _LETTER = range(len(_MARKS), len(_MARKS) + 4)
_STOPS = [_MARKS.index("."), _MARKS.index("!?")]
_MOST_CHARACTERS = 600
# For each column, a spread below which a difference says nothing.
_LEAST_SPREADS = np.array([0.1, *[0.05] * _LETTER, *[0.4] * 4])


def _kind(character: str) -> int:
    category = unicodedata.category(character)
    other = _DIGIT if category[0] == "N" else _SYMBOL if category[0] in "SP" else _LETTER
    listed = (at for at, marks in enumerate(_MARKS) if character in marks)
    return next(listed, _CAPITAL if category == "Lu" else other)


def styles_of(texts: Sequence[Text]) -> np.ndarray:
    """[texts, features]"""
    whole = ["\n".join(sides(text)).strip() or " " for text in texts]
    starts = [text[:_MOST_CHARACTERS] for text in whole]
    codes = np.frombuffer("".join(starts).encode("utf-32-le", "surrogatepass"), "<u4")
    table = np.bincount(codes)
    table[table > 0] = [_kind(chr(code)) for code in np.flatnonzero(table)]
    kinds, sizes = table[codes], np.array(list(map(len, starts)))
    cells = np.arange(len(starts)).repeat(sizes) * (_LETTER + 1) + kinds
    counts = np.bincount(cells, minlength=len(starts) * (_LETTER + 1)).reshape(len(starts), -1)
    first, last = kinds[sizes.cumsum() - sizes], kinds[sizes.cumsum() - 1]
    ends = [first == _CAPITAL, first == _LETTER, last == _LETTER, np.isin(last, _STOPS)]
    shares = np.sqrt(counts[:, :_LETTER] / sizes[:, None])
    return np.column_stack([np.log(list(map(len, whole))), shares, *ends]).astype(np.float32)


def style_distances(styles: np.ndarray, known: np.ndarray, neighbours: int) -> np.ndarray:
    """Each one's mean distance to its nearest known ones."""
    from scipy.spatial.distance import cdist

    spreads = known.std(axis=0) + _LEAST_SPREADS
    spreads[0] /= 2  # Length is one column among twenty, and tells the most.
    return np.sort(cdist(styles / spreads, known / spreads), axis=1)[:, :neighbours].mean(axis=1)
