"""Encoders of the true shapes with random weights, and random texts of real lengths."""

import json
from pathlib import Path
from typing import Any

import jax
import numpy as np
import tokenizers
from jax.sharding import Mesh

from mscl_jax.config.loading import configure
from mscl_jax.config.root import Config
from mscl_jax.core.types import PyTree, Tokens
from mscl_jax.data.examples import Example, Examples
from mscl_jax.data.tokenizers import VocabularyTokenizer
from mscl_jax.encoders.base import EncoderSource, EncoderSpec, configure_encoder, is_checkpoint
from mscl_jax.fitting.inputs import Inputs
from mscl_jax.fitting.setup import Setup
from mscl_jax.fitting.training.trainer import Trainer
from mscl_jax.networks.tasks.single_label import SingleLabel

_LARGE = {
    "hidden_size": 1024,
    "num_hidden_layers": 24,
    "num_attention_heads": 16,
    "intermediate_size": 4096,
}
_ROBERTA = {"max_position_embeddings": 514, "type_vocab_size": 1, "layer_norm_eps": 1e-5}
# What each published config.json changes in its model type's defaults.
SHAPES: dict[str, dict[str, Any]] = {
    "distilbert": {"model_type": "distilbert"},
    "two-layers": {"model_type": "distilbert", "n_layers": 2},
    "tiny": {"model_type": "distilbert", "n_layers": 2, "dim": 32, "n_heads": 2, "hidden_dim": 64},
    "roberta-base": {"model_type": "roberta", "vocab_size": 50265, **_ROBERTA},
    "roberta-large": {"model_type": "roberta", "vocab_size": 50265, **_ROBERTA, **_LARGE},
    "xlm-roberta-base": {"model_type": "xlm-roberta", "vocab_size": 250002, **_ROBERTA},
    "xlm-roberta-large": {"model_type": "xlm-roberta", "vocab_size": 250002, **_ROBERTA, **_LARGE},
}
TASK = SingleLabel(("0", "1"), ("0", "1", "2"))
_WORDS = 20_000  # About as many different tokens as three Amazon domains hold.
_MEDIAN_SHARE, _SPREAD = 0.62, 0.9  # Cut at 180, lengths have Amazon's mean of 114.


def write_shape(folder: Path, shape: str) -> Path:
    """A checkpoint folder with a config alone, which is all that `mscl plan` reads."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(SHAPES[shape]))
    return folder


def make_config(scratch: Path, encoder: str, settings: dict[str, Any]) -> Config:
    """The papers' config for `encoder`, which is byte_cnn or one of `SHAPES`."""
    data = {"data.corpus": "", "data.path": "(random texts)", "data.target": ""}
    if encoder == "byte_cnn":
        return configure("langid", data | settings)
    name = str(write_shape(scratch / encoder, encoder))
    return configure("cd", data | {"encoder.name": name} | settings)


class StandIns(Inputs):
    def __init__(self, count: int) -> None:
        self._count = count

    def examples(self, config: Config) -> Examples:
        rng, longest = np.random.default_rng(0), config.encoder.max_length
        lengths = rng.lognormal(np.log(_MEDIAN_SHARE * longest), _SPREAD, self._count)
        if not is_checkpoint(config.encoder):
            lengths[:] = longest  # PyTorch's CNN has no mask.
        words = (rng.integers(5, _WORDS, n) for n in lengths.clip(3, longest).astype(int))
        return Examples.of(
            Example(" ".join(map(str, np.asarray(text))), str(row % 2), str(row % 3))
            for row, text in enumerate(words)
        )

    def encoder(self, setup: Setup, train: Examples) -> EncoderSource:
        if not is_checkpoint(setup.config.encoder):
            return super().encoder(setup, train)
        spec = configure_encoder(setup.encoder_request)
        backend = tokenizers.Tokenizer(
            tokenizers.models.WordLevel({str(word): word for word in range(_WORDS)}, "0")
        )
        backend.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
        tokenizer = VocabularyTokenizer(backend, setup.config.encoder.max_length)
        return EncoderSource(spec, tokenizer, lambda: _random_params(spec))

    def trainer(self, setup: Setup) -> Trainer:
        examples = self.examples(setup.config)
        return Trainer(setup, TASK, examples, self.encoder(setup, examples))


def first_device() -> Mesh:
    return Mesh(np.array(jax.local_devices()[:1]), ("data",))


def _random_params(spec: EncoderSpec) -> PyTree:
    """Drawn on the host, since a large model's initialisers take long to compile."""
    rng = np.random.default_rng(0)

    def draw(path: Any, leaf: jax.ShapeDtypeStruct) -> np.ndarray:
        spread = np.float32(3 * leaf.shape[-1] ** -0.5 if leaf.ndim > 1 else 0.1)
        return (rng.random(leaf.shape, np.float32) - 0.5) * spread + (path[-1].key == "scale")

    shapes = jax.eval_shape(spec.build().init, jax.random.key(0), Tokens.placeholder())
    return jax.tree.map_with_path(draw, shapes["params"])
