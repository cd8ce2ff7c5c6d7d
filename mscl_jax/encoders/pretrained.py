"""What the families that start from a Hugging Face checkpoint share."""

import dataclasses
import functools
import os
from collections.abc import Iterable
from typing import Any, ClassVar, NamedTuple, Self

import jax
import numpy as np
from flax import traverse_util
from tokenizers import normalizers

from mscl_jax.core.errors import UserError, require
from mscl_jax.core.imports import hiding_torch
from mscl_jax.core.types import PyTree, Tokens
from mscl_jax.data.framing import FramedTokenizer
from mscl_jax.data.texts import Text
from mscl_jax.data.tokenizers import VocabularyTokenizer
from mscl_jax.encoders import checkpoint_files, sentence_models
from mscl_jax.encoders.base import EncoderRequest, EncoderSource, EncoderSpec, Probe
from mscl_jax.encoders.config import Checkpoint, EncoderConfig
from mscl_jax.encoders.readouts import READOUTS, SCOPES, FirstToken, Gap, Mean, Readout
from mscl_jax.ops.activations import ACTIVATIONS

_REMEDY = "Put the checkpoint's own tokenizer.json beside its weights."
_PROBED_LAYERS = 2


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
    is_pretrained, table_path = True, ("embeddings", "words", "embedding")
    has_final_norm: ClassVar[bool] = False  # If so, it ends unlike that layer of a deeper one.
    states_handed_on: ClassVar[int] = 1  # For each token, by one layer to the next.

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
    readout: Readout = FirstToken()
    separator: int | None = None  # If set, the tokens after this id are of the second type.
    window: int | None = None  # If set, a text is a row of windows of this length, read apart.

    @property
    def vector_size(self) -> int:
        return self.readout.size(self.hidden_size)

    def to_json(self) -> dict[str, Any]:
        return super().to_json() | {"readout": {"kind": self.readout.kind, **vars(self.readout)}}

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Self:
        # Before format 6, the readout's kind and its gap were fields of the encoder.
        pooling, gap = fields.pop("pooling", "first"), fields.pop("mask_id", None)
        former = {"kind": pooling} if gap is None else {"kind": Gap.kind, "mask_id": gap}
        readout = dict(fields.get("readout", former))
        return super().from_json(fields | {"readout": READOUTS[readout.pop("kind")](**readout)})

    def up_to(self, layer: int) -> Self:
        return dataclasses.replace(self, layers=layer)

    def probe(self) -> Probe:
        few = self.up_to(min(self.layers, _PROBED_LAYERS))
        weights = self.token_operations // 2 + self.vocab_size * self.hidden_size
        small = dataclasses.replace(few, vocab_size=8, readout=Mean())
        return Probe(small, self.layers / few.layers, self.hidden_size, self.layers, weights)

    def averaging(self) -> Self:
        return dataclasses.replace(self, readout=self.readout.averaging())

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

    @property
    def pooler(self) -> WordHead:
        """transformers' classifier. Its decoder scores labels, where the other's scores words."""
        (dense, last), activation = self.hub_classifier.names, self.hub_classifier.activation
        return WordHead(dense, "", last, f"{last}.bias", activation)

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

    @property
    def token_operations(self) -> int:
        return 4 * self.layers * self.hidden_size * (2 * self.hidden_size + self.feed_forward_size)

    def frozen_state_size(self, layers: int) -> int:
        if self.added_ids or not 0 < layers < self.layers:  # Added tokens change the text's states.
            return 0
        return self.states_handed_on * self.hidden_size

    @property
    def window_length(self) -> int:
        return self.window or 0

    @property
    def readings(self) -> int:
        return self.readout.readings

    @property
    def added_ids(self) -> tuple[int, ...]:
        return self.readout.added_ids

    @property
    def table_size(self) -> int:
        return self.vocab_size

    def with_table(self, ids: np.ndarray, size: int) -> Self:
        separator = None if self.separator is None else int(ids.searchsorted(self.separator))
        readout = self.readout.renumbered(ids)
        return dataclasses.replace(self, vocab_size=size, separator=separator, readout=readout)

    def for_pairs(self, source: EncoderSource) -> EncoderSource:
        assert isinstance(source.tokenizer, VocabularyTokenizer)
        tokenizer = source.tokenizer.for_pairs()
        separator = tokenizer.segment_separator if self.token_types > 1 else None
        spec = dataclasses.replace(self, separator=separator)
        return dataclasses.replace(source, spec=spec, tokenizer=tokenizer)

    def is_roundable(self, path: tuple[str, ...]) -> bool:
        """The layers and the words' table are nearly all of its size and its time."""
        return path[-3].startswith("layer_") or path[-3:] == self.table_path

    def depth(self, path: tuple[str, ...]) -> int:
        if (block := path[-3]) in SCOPES:
            return 1
        return self.layers - (-1 if block == "embeddings" else int(block.removeprefix("layer_")))

    @classmethod
    def configure(cls, request: EncoderRequest) -> Self:
        config, name = request.config, request.config.name
        hub, usage = read_hub_config(config.checkpoint), sentence_models.usage_of(config)
        spec = cls(
            model_type=hub.model_type,
            vocab_size=hub.vocab_size,
            hidden_size=hub.hidden_size,
            layers=hub.num_hidden_layers,
            heads=hub.num_attention_heads,
            positions=hub.max_position_embeddings,
            dropout=config.dropout,
            readout=READOUTS[usage.pooling](0, usage.dense_modules, usage.kept_features),
            window=config.max_length if config.windows > 1 else None,
            **cls.family_fields(hub, name),
        )
        require_activation(spec.activation, name)
        longest = spec.positions - spec.first_position
        require(
            config.max_length <= longest,
            f"encoder.max_length is {config.max_length}; {name} takes at most {longest} tokens.",
        )
        require(
            config.layer <= spec.layers,
            f"encoder.layer is {config.layer}, and {name} has {spec.layers} layers.",
        )
        return spec.up_to(config.layer or spec.layers)

    def load(self, request: EncoderRequest, training_texts: Iterable[Text] = ()) -> EncoderSource:
        # Every file comes from one commit, even if the branch moves meanwhile.
        commit = checkpoint_files.commit_of(request.config.checkpoint)
        config = dataclasses.replace(request.config, revision=commit)
        tokenizer, usage = load_tokenizer(config, self), sentence_models.usage_of(config)
        spec = self
        if usage.prefix and not usage.pools_prefix:
            # As sentence-transformers counts: all that the prefix alone gives, but a closing token.
            is_special = tokenizer.backend.encode(usage.prefix).special_tokens_mask
            skipped = len(is_special) - sum(is_special[-1:])
            readout = READOUTS[usage.pooling](skipped, usage.dense_modules, usage.kept_features)
            spec = dataclasses.replace(self, readout=readout)
        if self.window or usage.prefix:
            tokenizer = framed_tokenizer(tokenizer.backend, config, "{text}")
        load_weights = functools.partial(load_params, config.checkpoint, spec)
        return EncoderSource(spec, tokenizer, load_weights, commit)


def require_activation(activation: str, name: str) -> None:
    require(
        activation in ACTIVATIONS,
        f"{name} uses the activation {activation!r}. Supported: {', '.join(ACTIVATIONS)}.",
    )


def read_hub_config(checkpoint: Checkpoint) -> Any:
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


def framed_tokenizer(
    backend: Any, config: EncoderConfig, template: str, mask: str = ""
) -> FramedTokenizer:
    template = sentence_models.usage_of(config).prefix + template
    lengths = config.max_length, config.tail_length, config.windows
    return FramedTokenizer(backend, *lengths, template, mask)


def _transformers() -> Any:
    """It is slow to import, and prediction does not need it."""
    # Or it warns that models need PyTorch, which ours do not.
    os.environ.setdefault("TRANSFORMERS_NO_ADVISORY_WARNINGS", "1")
    with hiding_torch():
        import transformers
    return transformers


def auto_tokenizer(config: EncoderConfig) -> Any:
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
    loaded = auto_tokenizer(config)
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
    weights |= spec.readout.stored_weights(checkpoint)
    expected = jax.eval_shape(spec.build().init, jax.random.key(0), Tokens.placeholder())["params"]

    def load(path: tuple[str, ...], parameter: jax.ShapeDtypeStruct) -> np.ndarray:
        leaf = "bias" if path[-1] == "bias" else "weight"
        if path[0] in SCOPES:
            key = f"{spec.readout.checkpoint_name(spec, path[1])}.{leaf}"
        else:
            key = spec.checkpoint_name(path)
        require(key in weights, f"{name} lacks the weight {key}. Use a complete checkpoint.")
        is_transposed = path[-1] == "kernel"
        weight, shape = weights.pop(key), parameter.shape[:: -1 if is_transposed else 1]
        require(
            weight.shape == shape,
            f"{name}: the weight {key} has shape {weight.shape}, and config.json implies {shape}.",
        )
        # In the layout that devices and files take, so that neither needs a second copy of all.
        return np.ascontiguousarray(weight.T if is_transposed else weight, np.float32)

    flat = traverse_util.flatten_dict(expected)
    return traverse_util.unflatten_dict({path: load(path, value) for path, value in flat.items()})
