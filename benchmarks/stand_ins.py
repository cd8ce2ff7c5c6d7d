"""Offline stand-ins: encoders of the true shapes with random weights, and texts of real lengths."""

import csv
from pathlib import Path

import numpy as np

# The median length in tokens, and the deviation of its logarithm. Cut at 180, the first has
# Amazon's mean of 114 with 30% at full length, and the second PHEME's mean of 38.
_LENGTHS = {"cd": (112, 0.9), "pheme": (37, 0.23)}
_WORDS, _TEXTS = 20_000, 8000


def write_encoder(folder: Path, shape: str) -> list[str]:
    """Returns the flags that select it."""
    import tokenizers
    import transformers

    from mscl_jax.diagnostics.selfchecks.stand_ins import write_shape

    config = transformers.AutoConfig.from_pretrained(write_shape(folder, shape))
    transformers.AutoModel.from_config(config).save_pretrained(folder)
    words = tokenizers.models.WordLevel({str(word): word for word in range(_WORDS)}, "0")
    backend = tokenizers.Tokenizer(words)
    backend.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    transformers.PreTrainedTokenizerFast(tokenizer_object=backend).save_pretrained(folder)
    return [f"--config.encoder.name={folder}"]


def write_texts(path: Path, config_name: str) -> list[str]:
    """Random words, in texts as long as that config's. Returns the flags that select them."""
    rng, (median, spread) = np.random.default_rng(0), _LENGTHS[config_name]
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["text", "label", "domain"])
        for index, length in enumerate(rng.lognormal(np.log(median), spread, _TEXTS)):
            words = rng.integers(5, _WORDS, max(round(length), 3))
            writer.writerow([" ".join(map(str, words)), index % 2, index % 3])
    return [f"--config.data.path={path}", "--config.data.target=", "--config.data.positive_label="]
