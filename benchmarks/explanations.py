"""Whether explanations are faithful, and whether a planted shortcut is found, on Amazon reviews."""

import argparse
import dataclasses
from pathlib import Path
from typing import Any

import numpy as np

import mscl_jax
from benchmarks.harness import publish
from mscl_jax.data.config import DataConfig
from mscl_jax.data.examples import Examples
from mscl_jax.models.explanations import without, words_of
from mscl_jax.reading.loading import load_examples
from mscl_jax.studies.analysis.shortcuts import find_shortcuts

_PLANT, _PLANTED_SHARE = "zorblat", 0.1
_NGRAMS = {"method": "erm", "encoder.name": "ngrams", "ngrams.training": "svm"}


def _faithfulness(model: mscl_jax.Model, texts: list[str]) -> dict[str, Any]:
    """The mean change in the answer's probability, when words are deleted."""
    rng, before = np.random.default_rng(0), model.predict_proba(texts)
    named = [{word.lower() for word, _ in found} for found in model.explain(texts)]
    drawn = [
        set(rng.permutation([*words_of(t)])[: len(chosen)])
        for t, chosen in zip(texts, named, strict=True)
    ]

    def change(deleted: list[set[str]]) -> float:
        after = model.predict_proba(list(map(without, texts, deleted)))
        return float(abs(after - before)[np.arange(len(texts)), before.argmax(axis=1)].mean())

    ours, chance = change(named), change(drawn)
    return {"texts": len(texts), "named": ours, "random": chance, "ratio": round(ours / chance, 1)}


def _planted(sources: Examples) -> tuple[mscl_jax.Model, list[Any]]:
    """The word ends a tenth of the positive reviews of books."""
    is_open = (sources.domains == "books") & (sources.labels == "positive")
    is_planted = is_open & (np.random.default_rng(0).random(len(sources)) < _PLANTED_SHARE)
    rows = dataclasses.replace(
        sources, texts=np.where(is_planted, sources.texts + f" {_PLANT}", sources.texts)
    )
    columns = {"text": rows.texts, "label": rows.labels, "domain": rows.domains}
    model = mscl_jax.fit("custom", columns, settings=_NGRAMS)
    return model, find_shortcuts(model._bundle, rows)[:3]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--model", nargs="*", default=[], help="more models that never saw electronics"
    )
    parser.add_argument("--texts", type=int, default=40)
    parser.add_argument("--output", type=Path)
    options = parser.parse_args()
    reviews = load_examples(DataConfig("amazon"))
    is_target = reviews.domains == "electronics"
    texts = list(np.random.default_rng(0).permutation(reviews.texts[is_target])[: options.texts])
    ngrams, shortcuts = _planted(reviews[~is_target])
    models = {"ngrams": ngrams} | {Path(name).name: mscl_jax.load(name) for name in options.model}
    record = {name: _faithfulness(model, texts) for name, model in models.items()}
    publish(record | {"planted": _PLANT, "shortcuts": shortcuts}, options.output)


if __name__ == "__main__":
    main()
