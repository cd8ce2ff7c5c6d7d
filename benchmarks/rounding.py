"""How true a pretrained encoder's 8-bit export is to its float one, and how much faster."""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.harness import publish
from mscl_jax import Config
from mscl_jax.config.loading import configure
from mscl_jax.core.devices import data_mesh
from mscl_jax.data.config import DataConfig
from mscl_jax.data.examples import Examples
from mscl_jax.export.onnx import converted
from mscl_jax.fitting.inputs import Inputs
from mscl_jax.fitting.setup import Setup
from mscl_jax.models.bundle import Bundle
from mscl_jax.networks.architectures import Single
from mscl_jax.networks.config import ModelConfig
from mscl_jax.networks.tasks.single_label import SingleLabel
from mscl_jax.reading.loading import load_examples

_ENCODERS = [
    "sentence-transformers/all-MiniLM-L6-v2",
    "FacebookAI/roberta-base",
    "MoritzLaurer/deberta-v3-base-zeroshot-v2.0",
]
_TEXTS, _ROUNDS = 100, 2


def _untrained(name: str) -> Bundle:
    config = configure(Config(), {"encoder.name": name, "encoder.pooling": "mean"})
    encoder = Inputs().encoder(Setup.of(config, data_mesh()), Examples.of([]))
    model = Single(encoder.spec, SingleLabel(("a", "b"), ()), ModelConfig(projection_size=0))
    shapes = model.shapes()["classifier"]
    head = {part: np.zeros(shape.shape, np.float32) for part, shape in shapes.items()}
    return Bundle(model, {"encoder": encoder.load_params(), "classifier": head}, encoder.tokenizer)


def _compare(name: str, texts: list[str]) -> dict[str, float]:
    bundle, vectors, seconds = _untrained(name), {}, {}
    with tempfile.TemporaryDirectory() as scratch:
        forms = {f: converted(bundle, Path(scratch, f), f == "int8") for f in ["float", "int8"]}
        for form in [*forms] * _ROUNDS:  # The first round also loads them.
            start = time.perf_counter()
            vectors[form] = forms[form].predict(texts).features
            seconds[form] = time.perf_counter() - start
    # All of an encoder's vectors are much alike, and a head reads only how they differ.
    centred = np.array([*vectors.values()]) - vectors["float"].mean(axis=0)
    exact, rounded = centred / np.linalg.norm(centred, axis=2, keepdims=True)
    return {
        "centred_cosine": round(float((exact * rounded).sum(axis=1).mean()), 4),
        "float_seconds": round(seconds["float"], 3),
        "speed_over_float": round(seconds["float"] / seconds["int8"], 2),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path)
    options, texts = parser.parse_args(), load_examples(DataConfig("pheme")).texts
    sample = list(texts[:: len(texts) // _TEXTS][:_TEXTS])
    publish({name: _compare(name, sample) for name in _ENCODERS}, options.output)


if __name__ == "__main__":
    main()
