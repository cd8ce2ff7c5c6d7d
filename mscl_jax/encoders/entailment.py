"""Makes a checkpoint that was trained on entailment judge whether a text implies some sentences."""

import dataclasses
import functools
from collections.abc import Sequence

import numpy as np

from mscl_jax.core.errors import UserError, require
from mscl_jax.data.tokenizers import VocabularyTokenizer
from mscl_jax.encoders import checkpoint_files
from mscl_jax.encoders.base import EncoderSource
from mscl_jax.encoders.config import Checkpoint, EncoderConfig
from mscl_jax.encoders.hub_classifiers import Weights
from mscl_jax.encoders.hypotheses import Hypotheses
from mscl_jax.encoders.pretrained import TransformerSpec, load_params, read_hub_config
from mscl_jax.encoders.wording import PAIR

USUAL_CHECKPOINT = "MoritzLaurer/deberta-v3-base-zeroshot-v2.0"
_MOST_SENTENCES = 32
_DENIALS = "contradiction", "not_entailment"
_REMEDY = f"Use a checkpoint that was, such as {USUAL_CHECKPOINT}, or another head."


def with_hypotheses(
    source: EncoderSource,
    config: EncoderConfig,
    sentences: Sequence[str],
    is_pair: bool,
    layer: int = 0,
) -> EncoderSource:
    """From what `EncoderSpec.load` gave."""
    spec, tokenizer = source.spec, source.tokenizer
    checkpoint = Checkpoint(config.location, source.commit)
    if not isinstance(spec, TransformerSpec):
        raise UserError(f"A {spec.kind} encoder was not trained on entailment. {_REMEDY}")
    verdicts = _verdicts(checkpoint)
    require(
        type(tokenizer) is VocabularyTokenizer and not config.layer,
        "The entailment head reads a text as its checkpoint learned to. Unset encoder.layer, "
        "encoder.prefix and encoder.windows.",
    )
    require(
        len(sentences) <= _MOST_SENTENCES,
        f"The entailment head reads each text once for every description, and takes at most "
        f"{_MOST_SENTENCES}. There are {len(sentences)}, so use another head.",
    )
    require(
        layer < spec.layers,
        f"entailment.layer is {layer}, and must lie below the last of {spec.layers} layers.",
    )
    assert isinstance(tokenizer, VocabularyTokenizer)
    if is_pair:
        source = spec.for_pairs(source)
    hub = read_hub_config(checkpoint)
    require(
        getattr(hub, "pooler_hidden_act", "gelu") == "gelu",
        f"{config.name} has a pooler_hidden_act other than gelu. Use another checkpoint.",
    )
    averages = getattr(hub, "classifier_pooling", "") == "mean"
    readout = _hypotheses(tokenizer, sentences, is_pair)
    readout = dataclasses.replace(readout, averages=averages, layer=layer)
    longest = max(len(a + b) for a, b in zip(readout.openings, readout.endings, strict=True))
    require(
        config.max_length + longest <= spec.positions - spec.first_position,
        f"{config.name} takes {spec.positions - spec.first_position} tokens, and the longest "
        f"description has {longest}. Shorten it, or lower encoder.max_length.",
    )
    separator = tokenizer.segment_separator if spec.token_types > 1 else None
    spec = dataclasses.replace(spec, readout=readout, separator=separator)
    return dataclasses.replace(
        source,
        spec=spec,
        load_params=functools.partial(load_params, checkpoint, spec),
        load_words=functools.partial(_load_words, checkpoint, spec, verdicts, tuple(sentences)),
    )


def _verdicts(checkpoint: Checkpoint) -> tuple[int, int]:
    """The classifier's rows for "follows" and for "does not"."""
    named = checkpoint_files.read_config(checkpoint).get("id2label") or {}
    rows = {str(name).lower(): int(row) for row, name in named.items()}
    denials = [rows[name] for name in _DENIALS if name in rows]
    require(
        "entailment" in rows and bool(denials),
        f"{checkpoint.name} was not trained on entailment, or its config.json does not name the "
        f"labels entailment and {' or '.join(_DENIALS)}. {_REMEDY}",
    )
    return rows["entailment"], denials[0]


def _hypotheses(
    tokenizer: VocabularyTokenizer, sentences: Sequence[str], is_pair: bool
) -> Hypotheses:
    sample = tokenizer.backend.encode("a", "a")
    first, second = (np.flatnonzero(np.array(sample.sequence_ids) == side) for side in [0, 1])
    between, closing = tuple(sample.ids[first[-1] + 1 : second[0]]), len(sample) - second[-1] - 1

    def following(words: str) -> tuple[int, ...]:
        """Alone, a full stop would be taken for the start of a word."""
        stem, joined = tokenizer.word_ids("the"), tokenizer.word_ids(f"the{words}")
        is_apart = joined[: len(stem)] == stem
        return tuple(joined[len(stem) :] if is_apart else tokenizer.word_ids(words))

    if not is_pair:
        endings = tuple((*between, *tokenizer.word_ids(sentence)) for sentence in sentences)
        return Hypotheses(((),) * len(sentences), endings, int(closing))
    parts = [sentence.split(PAIR) for sentence in sentences]
    openings = tuple(tuple(tokenizer.word_ids(before.rstrip())) for before, _ in parts)
    return Hypotheses(openings, tuple(following(a) for _, a in parts), int(closing), between)


def _load_words(
    checkpoint: Checkpoint,
    spec: TransformerSpec,
    verdicts: tuple[int, int],
    sentences: tuple[str, ...],
    words: list[list[str]],
) -> Weights:
    """A label's score is the mean log-odds of its sentences. One that is not read adds nothing."""
    name, (follows, denied) = spec.pooler.decoder, verdicts
    weights = checkpoint_files.read_weights(checkpoint, name)
    require(f"{name}.weight" in weights, f"{checkpoint.name} lacks the weight {name}. {_REMEDY}")
    kernel, bias = (weights[f"{name}.{leaf}"].astype(np.float32) for leaf in ["weight", "bias"])
    shares = [[ours.count(sentence) / len(ours) for ours in words] for sentence in sentences]
    by_sentence = np.array(shares, np.float32)
    odds = np.kron(by_sentence, (kernel[follows] - kernel[denied])[:, None])
    return {
        "kernel": np.pad(odds, [(0, spec.vector_size - len(odds)), (0, 0)]),
        "bias": by_sentence.sum(axis=0) * (bias[follows] - bias[denied]),
    }
