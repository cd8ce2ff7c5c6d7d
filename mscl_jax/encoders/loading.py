"""From an encoder config to the encoder's shape, tokenizer and starting weights."""

import dataclasses
import functools
from collections.abc import Callable, Iterable
from pathlib import Path

from mscl_jax.data.tokenizers import ByteTokenizer, Tokenizer, VocabularyTokenizer
from mscl_jax.encoders import pretrained, pretrained_weights, word_vectors
from mscl_jax.encoders.cnn import CnnSpec
from mscl_jax.encoders.config import Case, CnnConfig, EncoderConfig, Pooling
from mscl_jax.encoders.modernbert import ModernBertSpec
from mscl_jax.encoders.transformer import TransformerSpec
from mscl_jax.errors import require
from mscl_jax.types import PyTree

EncoderSpec = TransformerSpec | CnnSpec
ENCODER_SPECS: dict[str, type[EncoderSpec]] = {
    TransformerSpec.kind: TransformerSpec,
    ModernBertSpec.kind: ModernBertSpec,
    CnnSpec.kind: CnnSpec,
}
_PAPER_WIDTHS = {"byte_cnn": (2, 4, 8, 16, 32), "word_cnn": (3, 4, 5)}


@dataclasses.dataclass(frozen=True)
class EncoderSource:
    spec: EncoderSpec
    tokenizer: Tokenizer
    # The parameters that do not start random, or None. Lazy, since a resumed run needs none.
    load_params: Callable[[], PyTree] = lambda: None


def _with_home(config: EncoderConfig) -> EncoderConfig:
    return dataclasses.replace(config, name=str(Path(config.name).expanduser()))


def load_spec(config: EncoderConfig, cnn: CnnConfig, is_baseline: bool) -> EncoderSpec:
    """The encoder's shape, with the largest vocabulary that a word-CNN may get.

    `is_baseline` says that the model has this one encoder, where others have two or more.
    """
    if not config.is_cnn:
        return pretrained.load_spec(_with_home(config))
    require(config.pooling == Pooling.FIRST, "A CNN pools by its maximum. Unset encoder.pooling.")
    return CnnSpec(
        vocab_size=256 if config.name == "byte_cnn" else cnn.vocab_size,
        embedding_size=cnn.embedding_size,
        widths=cnn.parsed_widths() or _PAPER_WIDTHS[config.name],
        filters=cnn.filters * (2 if is_baseline and cnn.double_baseline else 1),
        dropout=config.dropout,
    )


def load_encoder(
    config: EncoderConfig, cnn: CnnConfig, training_texts: Iterable[str], is_baseline: bool
) -> EncoderSource:
    require(
        config.name == "word_cnn" or not cnn.word_vectors,
        "cnn.word_vectors needs encoder.name=word_cnn.",
    )
    spec = load_spec(config, cnn, is_baseline)
    if isinstance(spec, TransformerSpec):
        config = _with_home(config)
        load_params = functools.partial(pretrained_weights.load_params, config.name, spec)
        return EncoderSource(spec, pretrained.load_tokenizer(config, spec), load_params)
    lengths = config.max_length, config.tail_length
    if config.name == "byte_cnn":
        return EncoderSource(spec, ByteTokenizer(*lengths, folds_case=cnn.case == Case.FOLD))

    tokenizer = VocabularyTokenizer.of_words(
        training_texts, cnn.vocab_size, cnn.case != Case.KEEP, *lengths
    )
    vocabulary, path = tokenizer.vocabulary(), Path(cnn.word_vectors).expanduser()
    spec = dataclasses.replace(spec, vocab_size=len(vocabulary))
    if not cnn.word_vectors:
        return EncoderSource(spec, tokenizer)
    require(path.is_file(), f"cnn.word_vectors names {path}, which is not a file.")
    return EncoderSource(
        spec,
        tokenizer,
        lambda: {"embedding": word_vectors.load_embedding(path, vocabulary, cnn.embedding_size)},
    )
