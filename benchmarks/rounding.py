"""How true a classifier's 8-bit export is to its float one, and how much faster.

The classifier is a linear head on a frozen encoder, fitted in float32 on the corpus's sources. It
is scored on other rows of every domain.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np

import mscl_jax
from benchmarks.frozen_reading import FROZEN_HEAD
from benchmarks.harness import publish
from benchmarks.twelve_corpora import CORPORA, columns_of, sample, sources_and_targets
from mscl_jax.core.process import configure_process, release_programs
from mscl_jax.data.examples import Examples
from mscl_jax.export.onnx import converted

_ENCODERS = [
    "sentence-transformers/all-MiniLM-L6-v2",
    "FacebookAI/roberta-base",
    "MoritzLaurer/deberta-v3-base-zeroshot-v2.0",
]


def _compare(name: str, train: Examples, test: Examples) -> dict[str, float]:
    settings = FROZEN_HEAD | {"encoder.name": name, "train.precision": "float32"}
    model = mscl_jax.fit(mscl_jax.Config(), columns_of(train), settings=settings)._bundle
    release_programs()
    record, vectors = {}, []
    with tempfile.TemporaryDirectory() as scratch:
        for form in ["float", "int8"]:
            exported = converted(model, Path(scratch, form), form == "int8")
            exported.predict(test.texts[:1])  # This loads it.
            start = time.perf_counter()
            answers = exported.predict(test.texts)
            record[f"{form}_seconds"] = round(time.perf_counter() - start, 1)
            scores = model.task.score(test.labels, answers.log_probabilities)
            record |= {f"{form}_{key}": round(scores[key], 4) for key in ["accuracy", "macro_f1"]}
            vectors.append(answers.features)
    # All of an encoder's vectors are much alike, and a head reads only how they differ.
    centred = np.array(vectors) - vectors[0].mean(axis=0)
    exact, rounded = centred / np.linalg.norm(centred, axis=2, keepdims=True)
    return record | {"centred_cosine": round(float((exact * rounded).sum(axis=1).mean()), 4)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", choices=CORPORA)
    parser.add_argument("--train-rows", type=int, default=600)
    parser.add_argument("--test-rows", type=int, default=2000)
    parser.add_argument("--output", type=Path)
    options = parser.parse_args()
    configure_process()
    sources, targets = sources_and_targets(options.corpus)
    sources = sample(sources, len(sources))
    train = sources[: options.train_rows]
    test = sample(sources[options.train_rows :] + targets, options.test_rows)
    record = {"corpus": options.corpus, "train_rows": len(train), "test_rows": len(test)}
    publish(record | {name: _compare(name, train, test) for name in _ENCODERS}, options.output)


if __name__ == "__main__":
    main()
