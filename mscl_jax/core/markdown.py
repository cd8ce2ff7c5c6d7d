"""Users' text within Markdown."""

import re


def escaped(text: str) -> str:
    # An underscore within a word is plain text, and a bracket is unless a link could follow.
    special = r"[\\`*|<>&~$#]|(?<![^\W_])_|_(?![^\W_])|\](?=[(\[:])"
    return re.sub(special, r"\\\g<0>", " ".join(text.splitlines()))
