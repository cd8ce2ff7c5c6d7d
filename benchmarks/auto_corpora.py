"""The corpora of the sweep `benchmark`. On the first five, `mscl auto` has met its peers."""

from pathlib import Path
from typing import Any

from mscl_jax.config.loading import find_file
from mscl_jax.core.files import run_file

RECORDS = Path("results/auto")
MULTILINGUAL = {"tweets", "languages"}
SETTINGS: dict[str, dict[str, Any]] = run_file(find_file("benchmark", "sweep", "sweeps"), "corpora")
CORPORA = list(SETTINGS)[:5]


def data_settings(corpus: str) -> dict[str, Any]:
    return SETTINGS[corpus] | {"data.validation_fraction": 0.1}


def small_encoder(corpus: str) -> str:
    name = "paraphrase-multilingual-MiniLM-L12-v2" if corpus in MULTILINGUAL else "all-MiniLM-L6-v2"
    return f"sentence-transformers/{name}"
