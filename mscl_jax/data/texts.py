"""What a model reads: one text, or a pair of them."""

import dataclasses
import hashlib
import re
import unicodedata
from collections.abc import Callable

_INVISIBLE = re.compile("[\u00ad\u200b-\u200f\u2060\ufeff]")
_ENCLOSING = " \"'.!?\u3002\u2018\u2019\u201c\u201d"


@dataclasses.dataclass(frozen=True, slots=True)
class Pair:
    """Not a tuple, which NumPy would make a row of."""

    first: str
    second: str

    def __str__(self) -> str:
        """With white space between its texts. Stored hashes are of this very form."""
        return "\x1f".join(map(spaced, sides(self)))

    def __len__(self) -> int:
        return len(self.first) + 1 + len(self.second)

    def __lt__(self, other: "Pair") -> bool:
        return str(self) < str(other)


Text = str | Pair


def sides(text: Text) -> tuple[str, ...]:
    return (text.first, text.second) if isinstance(text, Pair) else (text,)


def map_sides(change: Callable[[str], str], text: Text) -> Text:
    return Pair(*map(change, sides(text))) if isinstance(text, Pair) else change(text)


def shortened(text: Text, characters: int) -> Text:
    return map_sides(lambda side: side[:characters], text)


def spaced(text: str) -> str:
    """Python takes U+001F for white space, and so must every model."""
    return text.replace("\x1f", " ")


def text_key(text: Text, salt: str = "") -> bytes:
    """Ignores case and spacing. Every stored run's split depends on it."""
    normal = " ".join(str(text).casefold().split())
    return hashlib.sha256((salt + normal).encode(errors="surrogatepass")).digest()


def copy_key(text: Text) -> bytes:
    """Also ignores what a copy may gain on its way: other code points, quotes or a full stop."""
    plain = _INVISIBLE.sub("", unicodedata.normalize("NFKC", str(text)))
    return text_key(" ".join(plain.split()).strip(_ENCLOSING) or plain)
