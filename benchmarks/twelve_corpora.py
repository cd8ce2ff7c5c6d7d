"""The rows of the sweep `benchmark`, as sources and targets with no splits."""

import csv
import dataclasses
from pathlib import Path
from typing import Any

import numpy as np

from mscl_jax.config.loading import configure, find_file
from mscl_jax.config.root import Config
from mscl_jax.core.files import run_file
from mscl_jax.data.config import comma_separated
from mscl_jax.data.examples import Examples
from mscl_jax.data.texts import sides
from mscl_jax.reading.loading import load_examples

_DATA: dict[str, dict[str, Any]] = run_file(find_file("benchmark", "sweep", "sweeps"), "corpora")
CORPORA = list(_DATA)


def small_encoder(corpus: str) -> str:
    return _DATA[corpus]["encoder.name"]


def sources_and_targets(corpus: str) -> tuple[Examples, Examples]:
    data = configure(Config(), _DATA[corpus]).data
    rows, names = load_examples(data), comma_separated(data.target)
    is_target = np.array([domain in names for domain in rows.domains])
    sources, targets = rows[~is_target], rows[is_target]
    if data.test_split_only:
        sources, targets = sources[sources.splits == "train"], targets[targets.splits == "test"]
    return _unsplit(sources), _unsplit(targets)


def _unsplit(rows: Examples) -> Examples:
    return dataclasses.replace(rows, splits=np.full(len(rows), "", object))


def sample(rows: Examples, most: int, seed: int = 0) -> Examples:
    return rows[np.random.default_rng(seed).permutation(len(rows))[:most]]


def columns_of(rows: Examples) -> dict[str, Any]:
    texts = zip(["text", "pair"], zip(*map(sides, rows.texts), strict=True), strict=False)
    return dict(texts) | {"label": rows.labels, "domain": rows.domains}


def write_rows(path: Path, rows: Examples) -> None:
    columns = columns_of(rows)
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([columns, *zip(*columns.values(), strict=True)])
