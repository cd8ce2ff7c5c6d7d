"""What the families that start from a Hugging Face checkpoint share."""

import dataclasses
import functools
import os
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, Self
from unittest import mock

import jax
import numpy as np
from flax import traverse_util

from mscl_jax.data.framing import FramedTokenizer
from mscl_jax.data.tokenizers import VocabularyTokenizer
from mscl_jax.encoders import checkpoint_files, sentence_models
from mscl_jax.encoders.base import EncoderRequest, EncoderSource, EncoderSpec
from mscl_jax.encoders.config import Checkpoint, EncoderConfig, Pooling
from mscl_jax.errors import UserError, require
from mscl_jax.ops.onnx_graph import Value
from mscl_jax.types import PyTree, Tokens

Weights = dict[str, np.ndarray]  # By PyTorch's names, and in its layout.
ACTIVATIONS: dict[str, Callable[[jax.Array], jax.Array]] = {
    # jax.nn.gelu goes through erfc, which costs several times what erf does.
    "gelu": lambda x: 0.5 * x * (1 + jax.lax.erf(x * 0.5**0.5)),
    "gelu_new": jax.nn.gelu,
    "gelu_pytorch_tanh": jax.nn.gelu,
    "relu": jax.nn.relu,
    "silu": jax.nn.silu,
}

_REMEDY = "Put the checkpoint's own tokenizer.json beside its weights."
WORD_HEAD = "word_head"  # The module of a cloze's encoder that follows the last layer.


class WordHead(NamedTuple):
    """A family's masked-word head, by its modules' names in a checkpoint."""

    dense: str
    norm: str
    decoder: str  # Its weight is absent where it is the embedding table.
    bias: str  # The whole name of the words' bias.
    activation: str = ""  # If it is not the encoder's own.
    has_biases: bool = True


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

    @classmethod
    def own_fields(cls, hub: Any, name: str) -> dict[str, Any]:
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
        raise NotImplementedError

    def head_weights(self, params: PyTree, temperature: float) -> Weights:
        """That classifier's, from the parameters of a model with one encoder."""
        raise NotImplementedError

    def exportable_size(self, size: int) -> int:
        return min(size, self.hidden_size)

    def graph_states(
        self, params: PyTree, ids: Value, mask: Value, first_token_only: bool
    ) -> Value:
        """The last layer's states in an ONNX graph: [batch, width, hidden]."""
        raise NotImplementedError

    def graph(self, params: PyTree, ids: Value, mask: Value) -> Value:
        graph, is_cloze = ids.graph, self.mask_id is not None
        if self.pooling != Pooling.MEAN and not is_cloze:
            return self.graph_states(params, ids, mask, True).take(0, axis=1)
        is_read = (ids.equals(self.mask_id) & mask if is_cloze else mask).astype(np.float32)
        sums = (is_read[:, None] @ self.graph_states(params, ids, mask, False)).take(0, axis=1)
        pooled = sums / graph.maximum(is_read.sum(axis=1, keepdims=True), 1)
        if not is_cloze:
            return pooled
        head, activation = params[WORD_HEAD], self.word_head.activation or self.activation
        activated = graph.activation(activation, graph.dense(pooled, head["dense"]))
        return graph.layer_norm(activated, head["norm"], self.layer_norm_epsilon)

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
        dense, loaded = self.word_head.dense, _auto_tokenizer(config)
        require(
            bool(loaded.mask_token)
            and f"{dense}.weight" in checkpoint_files.read_weights(config.checkpoint, dense),
            f"{config.name} has no masked-word head, which model.head=cloze starts from. Sentence "
            "encoders and fine-tuned models drop it. Use a checkpoint that has one, such as "
            "FacebookAI/roberta-base.",
        )
        tokenizer = _framed(loaded.backend_tokenizer, config, template, loaded.mask_token)
        spec = dataclasses.replace(self, mask_id=tokenizer.mask_id)
        space = " " * (" {mask}" in template)
        return EncoderSource(
            spec,
            tokenizer,
            functools.partial(load_params, config.checkpoint, spec),
            source.commit,
            functools.partial(_load_words, config.checkpoint, spec, tokenizer, space),
        )

    def to_json(self) -> dict[str, Any]:
        """Without an unset field, which earlier releases would not know."""
        return {name: value for name, value in super().to_json().items() if value is not None}

    def depth(self, path: tuple[str, ...]) -> int:
        if (block := path[-3]) == WORD_HEAD:
            return 1
        return self.layers - (-1 if block == "embeddings" else int(block.removeprefix("layer_")))

    @classmethod
    def configure(cls, request: EncoderRequest) -> Self:
        config, name = request.config, request.config.name
        stored = checkpoint_files.read_config(config.checkpoint)
        require(not stored.get("is_decoder"), f"{name} is a decoder. Use an encoder checkpoint.")
        hub = _transformers().AutoConfig.for_model(**stored)
        spec = cls(
            model_type=hub.model_type,
            vocab_size=hub.vocab_size,
            hidden_size=hub.hidden_size,
            layers=hub.num_hidden_layers,
            heads=hub.num_attention_heads,
            positions=hub.max_position_embeddings,
            dropout=config.dropout,
            pooling=sentence_models.pooling_of(config),
            window=config.max_length if config.windows > 1 else None,
            **cls.own_fields(hub, name),
        )
        require(
            spec.activation in ACTIVATIONS,
            f"{name} uses the activation {spec.activation!r}. Supported: {', '.join(ACTIVATIONS)}.",
        )
        longest = spec.positions - spec.first_position
        require(
            config.max_length <= longest,
            f"encoder.max_length is {config.max_length}; {name} takes at most {longest} tokens.",
        )
        return spec

    def load(self, request: EncoderRequest, training_texts: Iterable[str] = ()) -> EncoderSource:
        # Every file comes from one commit, even if the branch moves meanwhile.
        commit = checkpoint_files.commit_of(request.config.checkpoint)
        config = dataclasses.replace(request.config, revision=commit)
        load_weights = functools.partial(load_params, config.checkpoint, self)
        tokenizer = load_tokenizer(config, self)
        if self.window or sentence_models.prefix_of(config):
            tokenizer = _framed(tokenizer.backend, config, "{text}")
        return EncoderSource(self, tokenizer, load_weights, commit)


def _framed(backend: Any, config: EncoderConfig, template: str, mask: str = "") -> FramedTokenizer:
    template = sentence_models.prefix_of(config) + template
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
        _ = loaded.backend_tokenizer
    except Exception as error:  # What `tokenizers` raises has no narrower class.
        raise UserError(f"Could not load {config.name}'s tokenizer: {error} {_REMEDY}") from error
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
    expected = jax.eval_shape(spec.build().init, jax.random.key(0), Tokens.placeholder())["params"]

    def load(path: tuple[str, ...], parameter: jax.ShapeDtypeStruct) -> np.ndarray:
        if path[0] == WORD_HEAD:
            key = f"{getattr(spec.word_head, path[1])}.{'bias' if path[2] == 'bias' else 'weight'}"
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

    def mean(values: np.ndarray, own: list[str]) -> np.ndarray:
        tokens = {word: tokenizer.word_ids(space + word) for word in own}
        strange = [word for word, ids in tokens.items() if not ids or tokenizer.unknown_id in ids]
        require(not strange, f"{checkpoint.name} does not know {strange}. Change cloze.words.")
        return np.mean([values[ids].astype(np.float32).mean(axis=0) for ids in tokens.values()], 0)

    return {
        "kernel": np.stack([mean(decoder, own) for own in words], axis=1),
        "bias": np.stack([mean(bias, own) for own in words]),
    }
