"""How far into a long text a model reads, in characters from its start and from its end."""

import re
from collections.abc import Iterable

from mscl_jax.data.ngram_hashing import NgramTokenizer
from mscl_jax.data.tokenizers import MOST_CHARACTERS_PER_TOKEN, ByteTokenizer, Tokenizer

Reach = tuple[int, int]
_UNSPACED_SIGN = "\u4e00-\u9fff"
# A word takes a token or more, and no vocabulary has a token for over eight Chinese characters.
_TOKEN_OR_MORE = re.compile(f"[{_UNSPACED_SIGN}]{{1,8}}|[^\\s{_UNSPACED_SIGN}]+")


def reach_of(tokenizer: Tokenizer, text: str) -> Reach:
    if isinstance(tokenizer, NgramTokenizer):
        return (half := tokenizer.settings()["max_characters"] // 2), half
    head, tail = tokenizer.max_length - tokenizer.tail_length, tokenizer.tail_length
    return (head, tail) if isinstance(tokenizer, ByteTokenizer) else token_reach(text, head, tail)


def token_reach(text: str, head: int, tail: int) -> Reach:
    """At least as far as so many tokens go from each end."""
    most = MOST_CHARACTERS_PER_TOKEN * (head + tail)

    def characters(end: str, tokens: int) -> int:
        bounds = [0, *(word.end() for word in _TOKEN_OR_MORE.finditer(end))]
        return bounds[tokens] if tokens < len(bounds) else len(end)

    return characters(text[:most], head), characters(text[-most:][::-1], tail)


def farthest(reaches: Iterable[Reach]) -> Reach:
    heads, tails = zip(*reaches, strict=True)
    return max(heads), max(tails)
