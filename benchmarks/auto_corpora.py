"""The corpora on which `mscl auto` meets its peers, read from MSCL_DATA_DIR.

The targets are each corpus's second and fourth domains in alphabetical order, or its usual ones.
"""

import os
from pathlib import Path
from typing import Any

RECORDS = Path("results/auto")
MULTILINGUAL = {"tweets", "languages"}
_TARGETS = {
    "amazon": "dvd,kitchen",
    "pheme": "ferguson,ottawashooting",
    "fdu_mtl": "apparel,books",
    "tweets": "de,es",
    "languages": "udhr,tweets",
}
CORPORA = list(_TARGETS)


def data_settings(corpus: str) -> dict[str, Any]:
    source = {"data.corpus": "langid" if corpus == "languages" else corpus}
    if corpus == "tweets":
        source = {"data.path": str(Path(os.environ["MSCL_DATA_DIR"], "tweets", "tweets.csv"))}
    return source | {"data.target": _TARGETS[corpus], "data.validation_fraction": 0.1}


def small_encoder(corpus: str) -> str:
    name = "paraphrase-multilingual-MiniLM-L12-v2" if corpus in MULTILINGUAL else "all-MiniLM-L6-v2"
    return f"sentence-transformers/{name}"
