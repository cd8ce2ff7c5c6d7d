"""Whether a race's texts call for English encoders, multilingual ones, or a try of both."""

import re

import numpy as np

from mscl_jax.data.examples import Examples

# Common in English and rare elsewhere. English prose has over 15% of them, and tweets about 10%.
_ENGLISH_WORDS = re.compile(
    r"\b(the|and|of|to|it|that|this|with|you|not|are|have|for|my|is|at|from|what|how)\b"
)
_LEAST_ENGLISH_WORDS, _SAMPLED_TEXTS = 0.05, 2000


def english_share(rows: Examples) -> float:
    """Of the rows: those whose domain is in English."""
    sample, english = rows[np.arange(min(len(rows), _SAMPLED_TEXTS))], 0
    for part in sample.by_domain().values():
        text = " ".join(str(text)[:1000] for text in part.texts).lower()
        words = max(len(text.split()), len(text) // 10, 1)  # Not every script has spaces.
        english += len(part) * (len(_ENGLISH_WORDS.findall(text)) / words >= _LEAST_ENGLISH_WORDS)
    return english / len(sample)
