"""Makes a pretrained transformer score words for the gap in a template."""

import dataclasses
import functools
from typing import Any

import numpy as np

from mscl_jax.core.errors import UserError, require
from mscl_jax.data.tokenizers import VocabularyTokenizer
from mscl_jax.encoders import checkpoint_files
from mscl_jax.encoders.base import EncoderSource
from mscl_jax.encoders.config import Checkpoint, EncoderConfig
from mscl_jax.encoders.hub_classifiers import Weights
from mscl_jax.encoders.pretrained import (
    TransformerSpec,
    auto_tokenizer,
    framed_tokenizer,
    load_params,
    read_hub_config,
    require_activation,
)
from mscl_jax.encoders.readouts import Gap


def with_gap(source: EncoderSource, config: EncoderConfig, template: str) -> EncoderSource:
    """From what `EncoderSpec.load` gave."""
    spec, config = source.spec, dataclasses.replace(config, revision=source.commit)
    remedy = "Use a checkpoint that has one, such as FacebookAI/roberta-base, or another head."
    if not isinstance(spec, TransformerSpec):
        raise UserError(f"A {spec.kind} encoder has no masked-word head. {remedy}")
    require(not config.layer, "A cloze reads the last layer. Unset encoder.layer.")
    loaded = auto_tokenizer(config)
    require(
        bool(loaded.mask_token) and _has_word_head(config.checkpoint, spec),
        f"{config.name} has no masked-word head, which model.head=cloze starts from. Sentence "
        f"encoders and fine-tuned models drop it. {remedy}",
    )
    require_activation(spec.word_head.activation or spec.activation, config.name)
    tokenizer = framed_tokenizer(loaded.backend_tokenizer, config, template, loaded.mask_token)
    assert tokenizer.mask_id is not None
    spec = dataclasses.replace(spec, readout=Gap(tokenizer.mask_id))
    space = " " * (" {mask}" in template)
    return EncoderSource(
        spec,
        tokenizer,
        functools.partial(load_params, config.checkpoint, spec),
        source.commit,
        functools.partial(_load_words, config.checkpoint, spec, tokenizer, space),
    )


def _has_word_head(checkpoint: Checkpoint, spec: TransformerSpec) -> bool:
    """A classifier may keep its dense layer, so the parts that score words are checked too."""
    head, hub = spec.word_head, read_hub_config(checkpoint)
    found = checkpoint_files.read_weights(checkpoint, head.dense, head.decoder, head.bias).keys()
    has_bias = bool(found & {head.bias, f"{head.decoder}.bias"})
    return (
        f"{head.dense}.weight" in found
        and (has_bias or not getattr(hub, "decoder_bias", True))
        and (f"{head.decoder}.weight" in found or getattr(hub, "tie_word_embeddings", True))
    )


def _load_words(
    checkpoint: Checkpoint,
    spec: TransformerSpec,
    tokenizer: VocabularyTokenizer,
    space: str,
    words: list[list[str]],
) -> Weights:
    """A label's score is the mean of its words' logits, and a word's is that of its tokens'."""
    head, table = spec.word_head, spec.checkpoint_name(spec.table_path)
    weights = checkpoint_files.read_weights(checkpoint, head.decoder, head.bias, table)
    tied = weights.get(f"{spec.hub_names[1]}.{table}", weights.get(table))
    bias = weights.get(f"{head.decoder}.bias", weights.get(head.bias, np.zeros(spec.vocab_size)))
    decoder: Any = weights.get(f"{head.decoder}.weight", tied)

    if not getattr(read_hub_config(checkpoint), "decoder_bias", True):
        bias = np.zeros_like(bias)

    def mean(values: np.ndarray, synonyms: list[str]) -> np.ndarray:
        tokens = {word: tokenizer.word_ids(space + word) for word in synonyms}
        strange = [word for word, ids in tokens.items() if not ids or tokenizer.unknown_id in ids]
        require(not strange, f"{checkpoint.name} does not know {strange}. Change cloze.words.")
        return np.mean([values[ids].astype(np.float32).mean(axis=0) for ids in tokens.values()], 0)

    rows = np.stack([mean(decoder, synonyms) for synonyms in words])
    _require_distinct(rows, words)
    return {"kernel": rows.T, "bias": np.stack([mean(bias, synonyms) for synonyms in words])}


def _require_distinct(rows: np.ndarray, words: list[list[str]]) -> None:
    """Labels with the same weights, but for rounding, would be tied on every text."""
    for index, row in enumerate(rows):
        is_same = abs(rows[:index] - row).max(axis=1) <= 1e-5 * abs(row).max()
        if is_same.any():
            first, second = ("|".join(words[at]) for at in [is_same.argmax(), index])
            raise UserError(
                f"The cloze head cannot tell the labels with the words {first!r} and {second!r} "
                "apart, since it averages a label's tokens, whatever their order. Give one of "
                "them other words in cloze.words, or use another model.head."
            )
