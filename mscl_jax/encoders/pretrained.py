"""What the families that start from a Hugging Face checkpoint share."""

import dataclasses
import functools
import os
from collections.abc import Iterable
from typing import Any, NamedTuple, Self
from unittest import mock

import jax
import numpy as np
from flax import traverse_util
from tokenizers import normalizers

from mscl_jax.data.framing import FramedTokenizer
from mscl_jax.data.texts import Text
from mscl_jax.data.tokenizers import VocabularyTokenizer
from mscl_jax.encoders import checkpoint_files, sentence_models
from mscl_jax.encoders.base import EncoderRequest, EncoderSource, EncoderSpec
from mscl_jax.encoders.config import Checkpoint, EncoderConfig, Pooling
from mscl_jax.encoders.sentence_models import DenseModule
from mscl_jax.errors import UserError, require
from mscl_jax.ops.activations import ACTIVATIONS
from mscl_jax.types import PyTree, Tokens

Weights = dict[str, np.ndarray]  # By PyTorch's names, and in its layout.
_REMEDY = "Put the checkpoint's own tokenizer.json beside its weights."
WORD_HEAD = "word_head"  # The module of a cloze's encoder that follows the last layer.
SENTENCE_HEAD = "sentence_head"  # The one that holds a sentence model's Dense modules.
LEAST_SQUARED_NORM = 1e-24  # Of a vector that is scaled to length 1, as in PyTorch.


class WordHead(NamedTuple):
    """A family's masked-word head, by its modules' names in a checkpoint."""

    dense: str
    norm: str
    decoder: str  # Its weight is absent where it is the embedding table.
    bias: str  # The whole name of the words' bias.
    activation: str = ""  # If it is not the encoder's own.
    dense_has_bias: bool = True
    norm_has_bias: bool = True


@dataclasses.dataclass(frozen=True, kw_only=True)
class TransformerSpec(EncoderSpec):
    table_path = "embeddings", "words", "embedding"

    model_type: str  # As Hugging Face names it.
    vocab_size: int
    hidden_size: int
    layers: int
    heads: int
    feed_forward_size: int
    positions: int
    first_position: int  # RoBERTa counts from its padding id plus one.
    token_types: int  # DistilBERT has none.
    activation: str
    layer_norm_epsilon: float
    pooling: Pooling = Pooling.FIRST
    separator: int | None = None  # If set, the tokens after this id are of the second type.
    mask_id: int | None = None  # If set, a text's vector is the masked-word head's, at this token.
    window: int | None = None  # If set, a text is a row of windows of this length, read apart.
    unpooled_tokens: int = 0  # So many at a text's start are its prefix, which pooling leaves out.
    dense_modules: tuple[DenseModule, ...] = ()
    kept_features: int | None = None  # If set, a text's vector is cut to this size.

    def __post_init__(self) -> None:
        modules = tuple(DenseModule(*stored) for stored in self.dense_modules)  # JSON has lists.
        object.__setattr__(self, "dense_modules", modules)

    @property
    def vector_size(self) -> int:
        size = self.dense_modules[-1].size if self.dense_modules else self.hidden_size
        return min(size, self.kept_features or size)

    @classmethod
    def family_fields(cls, hub: Any, name: str) -> dict[str, Any]:
        """From transformers' config of the checkpoint `name`, those that families store unalike."""
        raise NotImplementedError

    @property
    def hub_names(self) -> tuple[str, str]:
        """The stem of its classes in transformers, and its weights' prefix under a task head."""
        raise NotImplementedError

    def checkpoint_name(self, path: tuple[str, ...]) -> str:
        """PyTorch's name, without that prefix, for the parameter at `path`."""
        raise NotImplementedError

    @property
    def word_head(self) -> WordHead:
        raise NotImplementedError

    def hub_config(self) -> dict[str, Any]:
        return {
            "model_type": self.model_type,
            "vocab_size": self.vocab_size,
            "max_position_embeddings": self.positions,
            "hidden_size": self.hidden_size,
            "num_hidden_layers": self.layers,
            "num_attention_heads": self.heads,
            "intermediate_size": self.feed_forward_size,
        }

    def head_obstacle(self, size: int, is_hub_head: bool, classes: int) -> str | None:
        """Why its classifier in transformers cannot compute a head with a z of that size."""
        if self.dense_modules or self.unpooled_tokens or self.vector_size != self.hidden_size:
            return (
                "transformers cannot pool as this sentence model does. Train with "
                "encoder.pooling=first"
            )
        return self.classifier_obstacle(size, is_hub_head, classes)

    def classifier_obstacle(self, size: int, is_hub_head: bool, classes: int) -> str | None:
        """The family's part of `head_obstacle`."""
        raise NotImplementedError

    def head_weights(self, params: PyTree, temperature: float) -> Weights:
        """That classifier's, from the parameters of a model with one encoder."""
        raise NotImplementedError

    def exportable_size(self, size: int) -> int:
        return min(size, self.hidden_size)

    @property
    def token_operations(self) -> int:
        return 4 * self.layers * self.hidden_size * (2 * self.hidden_size + self.feed_forward_size)

    @property
    def table_size(self) -> int:
        return self.vocab_size

    def with_table(self, ids: np.ndarray, size: int) -> Self:
        separator, mask_id = (
            None if old is None else int(ids.searchsorted(old))
            for old in [self.separator, self.mask_id]
        )
        return dataclasses.replace(self, vocab_size=size, separator=separator, mask_id=mask_id)

    def for_pairs(self, source: EncoderSource) -> EncoderSource:
        assert isinstance(source.tokenizer, VocabularyTokenizer)
        tokenizer = source.tokenizer.for_pairs()
        separator = tokenizer.segment_separator if self.token_types > 1 else None
        spec = dataclasses.replace(self, separator=separator)
        return dataclasses.replace(source, spec=spec, tokenizer=tokenizer)

    def for_cloze(
        self, source: EncoderSource, config: EncoderConfig, template: str
    ) -> EncoderSource:
        config = dataclasses.replace(config, revision=source.commit)
        loaded = _auto_tokenizer(config)
        require(
            bool(loaded.mask_token) and _has_word_head(config.checkpoint, self),
            f"{config.name} has no masked-word head, which model.head=cloze starts from. Sentence "
            "encoders and fine-tuned models drop it. Use a checkpoint that has one, such as "
            "FacebookAI/roberta-base.",
        )
        _require_activation(self.word_head.activation or self.activation, config.name)
        tokenizer = _framed(loaded.backend_tokenizer, config, template, loaded.mask_token)
        spec = dataclasses.replace(
            self, mask_id=tokenizer.mask_id, dense_modules=(), kept_features=None, unpooled_tokens=0
        )
        space = " " * (" {mask}" in template)
        return EncoderSource(
            spec,
            tokenizer,
            functools.partial(load_params, config.checkpoint, spec),
            source.commit,
            functools.partial(_load_words, config.checkpoint, spec, tokenizer, space),
        )

    def is_roundable(self, path: tuple[str, ...]) -> bool:
        """The layers and the words' table are nearly all of its size and its time."""
        return path[-3].startswith("layer_") or path[-3:] == self.table_path

    def depth(self, path: tuple[str, ...]) -> int:
        if (block := path[-3]) in {WORD_HEAD, SENTENCE_HEAD}:
            return 1
        return self.layers - (-1 if block == "embeddings" else int(block.removeprefix("layer_")))

    @classmethod
    def configure(cls, request: EncoderRequest) -> Self:
        config, name = request.config, request.config.name
        hub, usage = _hub_config(config.checkpoint), sentence_models.usage_of(config)
        spec = cls(
            model_type=hub.model_type,
            vocab_size=hub.vocab_size,
            hidden_size=hub.hidden_size,
            layers=hub.num_hidden_layers,
            heads=hub.num_attention_heads,
            positions=hub.max_position_embeddings,
            dropout=config.dropout,
            pooling=usage.pooling,
            dense_modules=usage.dense_modules,
            kept_features=usage.kept_features,
            window=config.max_length if config.windows > 1 else None,
            **cls.family_fields(hub, name),
        )
        _require_activation(spec.activation, name)
        longest = spec.positions - spec.first_position
        require(
            config.max_length <= longest,
            f"encoder.max_length is {config.max_length}; {name} takes at most {longest} tokens.",
        )
        return spec

    def load(self, request: EncoderRequest, training_texts: Iterable[Text] = ()) -> EncoderSource:
        # Every file comes from one commit, even if the branch moves meanwhile.
        commit = checkpoint_files.commit_of(request.config.checkpoint)
        config = dataclasses.replace(request.config, revision=commit)
        tokenizer, usage = load_tokenizer(config, self), sentence_models.usage_of(config)
        spec = self
        if usage.prefix and not usage.pools_prefix:
            # As sentence-transformers counts: all that the prefix alone gives, but a closing token.
            is_special = tokenizer.backend.encode(usage.prefix).special_tokens_mask
            spec = dataclasses.replace(self, unpooled_tokens=len(is_special) - sum(is_special[-1:]))
        if self.window or usage.prefix:
            tokenizer = _framed(tokenizer.backend, config, "{text}")
        load_weights = functools.partial(load_params, config.checkpoint, spec)
        return EncoderSource(spec, tokenizer, load_weights, commit)


def _require_activation(activation: str, name: str) -> None:
    require(
        activation in ACTIVATIONS,
        f"{name} uses the activation {activation!r}. Supported: {', '.join(ACTIVATIONS)}.",
    )


def _hub_config(checkpoint: Checkpoint) -> Any:
    """As transformers reads it. What no family computes is refused here."""
    name, stored = checkpoint.name, checkpoint_files.read_config(checkpoint)
    require(
        not (stored.get("is_decoder") or stored.get("is_causal")),
        f"{name} is a decoder. Use an encoder checkpoint.",
    )
    require(
        not stored.get("quantization_config"),
        f"{name} is quantized. Use the checkpoint that it was made from.",
    )
    weights = stored.get("transformers_weights") or "model.safetensors"
    require(
        weights.removesuffix(".index.json") == "model.safetensors",
        f"{name} keeps its weights in {weights}. Save it again with save_pretrained.",
    )
    try:
        return _transformers().AutoConfig.for_model(**stored)
    except Exception as error:  # Its checks of the fields raise classes of their own.
        raise UserError(f"{name} has a faulty config.json ({error}). Correct it.") from error


def _framed(backend: Any, config: EncoderConfig, template: str, mask: str = "") -> FramedTokenizer:
    template = sentence_models.usage_of(config).prefix + template
    lengths = config.max_length, config.tail_length, config.windows
    return FramedTokenizer(backend, *lengths, template, mask)


def _transformers() -> Any:
    """It is slow to import, and prediction does not need it."""
    # Or it warns that models need PyTorch, which ours do not.
    with mock.patch.dict(os.environ, TRANSFORMERS_NO_ADVISORY_WARNINGS="1"):
        import transformers
    return transformers


def _auto_tokenizer(config: EncoderConfig) -> Any:
    folder = checkpoint_files.tokenizer_folder(config.checkpoint)
    try:
        loaded = _transformers().AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
        backend = loaded.backend_tokenizer
    except Exception as error:  # What `tokenizers` raises has no narrower class.
        raise UserError(f"Could not load {config.name}'s tokenizer: {error} {_REMEDY}") from error
    if sentence_models.usage_of(config).folds_case:
        # Within the tokenizer's file, so that saved models and exports fold case too.
        steps = [normalizers.Lowercase(), backend.normalizer]
        backend.normalizer = normalizers.Sequence([step for step in steps if step is not None])
    return loaded


def load_tokenizer(config: EncoderConfig, spec: TransformerSpec) -> VocabularyTokenizer:
    loaded = _auto_tokenizer(config)
    backend = loaded.backend_tokenizer
    # Given no tokenizer files, transformers makes one that knows the special tokens alone.
    require(len(loaded) > len(loaded.all_special_ids), f"{config.name} has no tokenizer. {_REMEDY}")
    require(
        max(backend.get_vocab().values()) < spec.vocab_size,
        f"{config.name}'s tokenizer does not fit its {spec.vocab_size} embeddings. {_REMEDY}",
    )
    return VocabularyTokenizer(backend, config.max_length, config.tail_length)


def load_params(checkpoint: Checkpoint, spec: TransformerSpec) -> PyTree:
    """The encoder's float32 parameters, on the host. Each must be in the checkpoint, in shape."""
    name, prefix = checkpoint.name, spec.hub_names[1] + "."
    weights = {
        key.removeprefix(prefix): value
        for key, value in checkpoint_files.read_weights(checkpoint).items()
    }
    for module in spec.dense_modules:
        stored = checkpoint_files.read_weights(checkpoint, folder=module.folder)
        weights |= {f"{module.folder}/{key}": value for key, value in stored.items()}
    expected = jax.eval_shape(spec.build().init, jax.random.key(0), Tokens.placeholder())["params"]

    def load(path: tuple[str, ...], parameter: jax.ShapeDtypeStruct) -> np.ndarray:
        leaf = "bias" if path[-1] == "bias" else "weight"
        if path[0] == WORD_HEAD:
            key = f"{getattr(spec.word_head, path[1])}.{leaf}"
        elif path[0] == SENTENCE_HEAD:
            part, index = path[1].split("_")
            key = f"{spec.dense_modules[int(index)].folder}/{part}.{leaf}"
        else:
            key = spec.checkpoint_name(path)
        require(key in weights, f"{name} lacks the weight {key}. Use a complete checkpoint.")
        is_transposed = path[-1] == "kernel"
        weight, shape = weights.pop(key), parameter.shape[:: -1 if is_transposed else 1]
        require(
            weight.shape == shape,
            f"{name}: the weight {key} has shape {weight.shape}, and config.json implies {shape}.",
        )
        return np.asarray(weight.T if is_transposed else weight, np.float32)

    flat = traverse_util.flatten_dict(expected)
    return traverse_util.unflatten_dict({path: load(path, value) for path, value in flat.items()})


def _has_word_head(checkpoint: Checkpoint, spec: TransformerSpec) -> bool:
    """A classifier may keep its dense layer, so the parts that score words are checked too."""
    head, hub = spec.word_head, _hub_config(checkpoint)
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

    if not getattr(_hub_config(checkpoint), "decoder_bias", True):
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
