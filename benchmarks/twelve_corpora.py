"""The corpora of `auto_corpora`, and seven that are not about sentiment, from MSCL_DATA_DIR/suite.

The targets of those seven are every third domain in sorted order, from the second.
"""

import dataclasses
import os
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import auto_corpora
from mscl_jax.config.loading import configure
from mscl_jax.config.root import Config
from mscl_jax.data.config import comma_separated
from mscl_jax.data.examples import Examples
from mscl_jax.data.texts import sides
from mscl_jax.reading.loading import load_examples

_SUITE = ["stance", "issues", "technical_debt", "unfair_clauses", "intents", "emotions", "sarcasm"]
CORPORA = [*auto_corpora.CORPORA, *_SUITE]


def sources_and_targets(corpus: str) -> tuple[Examples, Examples]:
    settings: dict[str, Any] = {
        "data.path": str(Path(os.environ["MSCL_DATA_DIR"], "suite", f"{corpus}.csv.gz")),
        "data.pair_column": "pair" if corpus == "stance" else "",
    }
    data = configure(Config(), settings if corpus in _SUITE else auto_corpora.data_settings(corpus))
    rows = load_examples(data.data)
    names = comma_separated(data.data.target) or sorted(set(rows.domains))[1::3]
    is_target = np.array([domain in names for domain in rows.domains])
    sources, targets = rows[~is_target], rows[is_target]
    if corpus == "intents":  # Every language translates the same sentences.
        sources, targets = sources[sources.splits == "train"], targets[targets.splits == "test"]
    return _unsplit(sources), _unsplit(targets)


def _unsplit(rows: Examples) -> Examples:
    return dataclasses.replace(rows, splits=np.full(len(rows), "", object))


def sample(rows: Examples, most: int, seed: int = 0) -> Examples:
    return rows[np.random.default_rng(seed).permutation(len(rows))[:most]]


def columns_of(rows: Examples) -> dict[str, Any]:
    texts = zip(["text", "pair"], zip(*map(sides, rows.texts), strict=True), strict=False)
    return dict(texts) | {"label": rows.labels, "domain": rows.domains}
