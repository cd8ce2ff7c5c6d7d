"""The evidence for configs/langid_ngrams.py, from sources that were left out in turn. 24 runs.

    python -m mscl_jax.sweep --config=ngram_choices

No run scores udhr or tweets.
"""

from typing import Any

_SOURCES = ["debian", "django", "web"]


def get_sweep() -> dict[str, Any]:
    return {
        "config": "langid_ngrams",
        "ngrams.characters": ["1,4", "1,5", "1,4,5", "1,2,3,4,5"],
        "ngrams.words": ["", "1"],
        "data.target": "",
        "data.sources": ",".join(_SOURCES),
        "data.validation_domain": _SOURCES,
    }
