"""A table of real texts that all fill the encoder's length, in as many domains as asked."""

import csv
from pathlib import Path

import numpy as np

_TEXTS, _CHARACTERS = 1280, 2500


def write_long_texts(path: Path, domains: int) -> list[str]:
    """Joins documents of the `langid` corpus by language. Returns the flags that select them."""
    from mscl_jax.data.config import DataConfig
    from mscl_jax.reading.loading import load_examples

    examples, rng = load_examples(DataConfig(corpus="langid")), np.random.default_rng(0)
    by_language = [
        (name, examples.texts[examples.labels == name]) for name in sorted(set(examples.labels))
    ]
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["text", "label", "domain", "split"])
        for index in range(_TEXTS + 1):
            (language, documents), text = by_language[index % len(by_language)], ""
            while len(text) < _CHARACTERS:
                text += documents[rng.integers(len(documents))] + " "
            split = "train" if index else "validation"
            writer.writerow([text, language, f"domain {index % domains}", split])
    return [f"--config.data.path={path}", "--config.data.target="]
