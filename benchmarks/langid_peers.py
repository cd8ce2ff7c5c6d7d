"""Scores langid.py and CLD2 on the target domains of the `langid` config."""

import argparse
import json
from collections.abc import Callable, Iterable
from importlib.metadata import version
from pathlib import Path

import numpy as np
import py3langid
import pycld2

from mscl_jax.commands.flags import parse_config
from mscl_jax.data.examples import Examples
from mscl_jax.data.splits import make_splits
from mscl_jax.reading.loading import load_examples

# The peers' language codes, where ours differ.
_CODES = {"iw": "he", "no": "nb", "zh-Hant": "zh"}


def _cld2(text: str) -> str:
    # CLD2 refuses control characters.
    printable = (
        text
        if text.isprintable()
        else "".join(character if character.isprintable() else " " for character in text)
    )
    return pycld2.detect(printable, bestEffort=True, isPlainText=True)[2][0][1]


def classifiers(languages: Iterable[str]) -> dict[str, Callable[[str], str]]:
    # langid.py can be held to the task's languages, as our model is. CLD2 cannot.
    py3langid.set_languages(["no" if label == "nb" else label for label in languages])
    return {"py3langid": lambda text: py3langid.classify(text)[0], "pycld2": _cld2}


def _scores(classify: Callable[[str], str], examples: Examples) -> dict[str, float]:
    codes = [_CODES.get(code, code) for code in map(classify, examples.texts)]
    return {"n": len(codes), "accuracy": float(np.mean(examples.labels == codes))}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path)
    options, overrides = parser.parse_known_args()
    config = parse_config("langid", overrides).data
    splits = make_splits(load_examples(config), config)

    record = {
        name: {"version": version(name)}
        | {domain: _scores(classify, part) for domain, part in splits.targets.by_domain().items()}
        for name, classify in classifiers(splits.task.labels).items()
    }
    print(text := json.dumps(record, indent=2))
    if options.output:
        options.output.write_text(text + "\n")


if __name__ == "__main__":
    main()
