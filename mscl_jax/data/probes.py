"""A few texts that stretch a model: usual, empty, long, and in other scripts."""

from collections.abc import Sequence

from mscl_jax.data.texts import Pair, Text

_PROBES = [
    "It was great, and I would buy it again!",
    "",
    "The first was very poor. " * 120 + "But in the end it was fine, great even.",
    "\u039f\u0394\u039f\u03a3: \u3068\u3066\u3082\u826f\u3044\u672c\u3002 "
    "\u062c\u064a\u062f \U0001f600 Stra\u00dfe",
    " awful\t\n",
]


def probe_texts(are_pairs: bool) -> Sequence[Text]:
    pairs = zip(_PROBES, [*_PROBES[3:], *_PROBES[2::-1]], strict=True)
    return [Pair(*pair) for pair in pairs] if are_pairs else _PROBES
