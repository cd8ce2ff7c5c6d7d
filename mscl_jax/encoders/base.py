"""What an encoder family is, and the registry of families."""

import dataclasses
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from mscl_jax.core.errors import UserError, require
from mscl_jax.core.registry import Registry
from mscl_jax.core.types import Array, PyTree, Tokens, Vectors
from mscl_jax.data.texts import Text
from mscl_jax.data.tokenizers import ByteTokenizer, Tokenizer
from mscl_jax.encoders import checkpoint_files
from mscl_jax.encoders.compute import Compute
from mscl_jax.encoders.config import CnnConfig, EncoderConfig, NgramConfig
from mscl_jax.encoders.hub_classifiers import HubClassifier
from mscl_jax.ops.attention import Kernel
from mscl_jax.ops.packing import Layout

FAMILIES = Registry("encoder family")


@dataclasses.dataclass(frozen=True)
class EncoderRequest:
    config: EncoderConfig
    cnn: CnnConfig = dataclasses.field(default_factory=CnnConfig)
    is_baseline: bool = False  # The model has this one encoder, where others have two or more.
    ngrams: NgramConfig = dataclasses.field(default_factory=NgramConfig)


@dataclasses.dataclass(frozen=True)
class EncoderSource:
    spec: "EncoderSpec"
    tokenizer: Tokenizer
    # The parameters that do not start random, or None. Lazy, since a resumed run needs none.
    load_params: Callable[[], PyTree] = lambda: None
    commit: str = ""  # Of a model from the hub.
    # For a head that starts from words: from each label's to a dense layer that scores them.
    load_words: Callable[[list[list[str]]], dict[str, np.ndarray]] | None = None
    # Of a model that is continued: from the new architecture to its other parameters.
    load_rest: Callable[[Any], PyTree] | None = None
    # Of a frozen encoder: from texts to their vectors, which `spec` then takes in place of tokens.
    vectors_of: Callable[[Iterable[Text]], np.ndarray] | None = None


class Probe(NamedTuple):
    """A part of an encoder that compiles soon and shows the speed of the whole."""

    spec: "EncoderSpec"
    scale: float = 1.0  # The whole's time over this one's.
    vector_size: int = 0  # The rest are of the whole, where they are known.
    layers: int = 1
    weights: int = 0


@dataclasses.dataclass(frozen=True, kw_only=True)
class EncoderSpec:
    """One encoder's shape. A subclass that sets `kind` is a family, and registers itself.

    Its fields are saved with a model, so JSON must be able to hold them. docs/architecture.md
    has a whole example.
    """

    kind: ClassVar[str]  # Its name in a model bundle.
    names: ClassVar[tuple[str, ...]] = ()  # The values of `encoder.name` that ask for it.
    model_types: ClassVar[tuple[str, ...]] = ()  # Or the Hugging Face checkpoints that it loads.
    character_level: ClassVar[tuple[str, ...]] = ()  # Those of its `names` that see no words.
    prediction_tokens: ClassVar[int] = 2048  # In a batch, for each device.
    pays_for_width: ClassVar[bool] = True  # Whether the longest text sets part of the cost.
    is_pretrained: ClassVar[bool] = False
    table_path: ClassVar[tuple[str, ...]] = ()  # Of a pretrained table with a row for each id.

    dropout: float
    compute: Compute = dataclasses.field(default_factory=Compute)

    def __init_subclass__(cls) -> None:
        FAMILIES.add(cls)

    @classmethod
    def configure(cls, request: EncoderRequest) -> Self:
        """The shape, from the settings alone. Where the texts decide a size, the largest."""
        return cls(dropout=request.config.dropout)

    def load(self, request: EncoderRequest, training_texts: Iterable[Text]) -> EncoderSource:
        """Adds a tokenizer and any starting weights. By default it reads bytes, and has none."""
        config = request.config
        return EncoderSource(self, ByteTokenizer(config.max_length, config.tail_length))

    def build(self, **module_options: Any) -> nn.Module:
        """A Flax module from `Tokens` to [batch, features]. Hand it the options."""
        raise NotImplementedError

    def placeholder(self) -> Tokens | Vectors:
        """Enough to initialise its module."""
        return Tokens.placeholder()

    @property
    def vector_size(self) -> int:
        init = self.build().init_with_output
        return jax.eval_shape(init, jax.random.key(0), self.placeholder())[0].shape[-1]

    def probe(self) -> Probe:
        return Probe(self)

    def averaging(self) -> Self:
        """With the mean of its token states for a text's vector, if it has a choice."""
        return self

    def depth(self, path: tuple[str, ...]) -> int:
        """Of the parameter at `path`: 1 for the last layer, and most for the embeddings."""
        return 1

    def is_roundable(self, path: tuple[str, ...]) -> bool:
        """Whether an 8-bit export may round that parameter, if it is a matrix or a table."""
        return True

    @property
    def token_operations(self) -> int:
        """Roughly, the forward pass's multiplications and additions for a token; 0 if unknown."""
        return 0

    def frozen_state_size(self, layers: int) -> int:
        """Of a token's entry in `Tokens.states` after so many layers, or 0 if it takes none."""
        return 0

    @property
    def window_length(self) -> int:
        """Of the pieces in which it reads a text, or 0 if it reads it whole."""
        return 0

    @property
    def readings(self) -> int:
        """How often it reads each text."""
        return 1

    @property
    def added_ids(self) -> tuple[int, ...]:
        """The tokens of its own that it reads with each text."""
        return ()

    @property
    def table_size(self) -> int:
        """The rows of the table at `table_path`, or 0 if there is none."""
        return 0

    def with_table(self, ids: np.ndarray, size: int) -> Self:
        """For a table of `size` rows, of which the first are those of `ids`."""
        raise NotImplementedError

    def for_pairs(self, source: EncoderSource) -> EncoderSource:
        """From what `load` gave, an encoder that reads two texts at once."""
        raise UserError(
            f"A {self.kind} encoder cannot tell two texts apart. Use a pretrained transformer, or "
            "join the columns in data.text_column and unset data.pair_column."
        )

    @property
    def hub_classifier(self) -> HubClassifier:
        return HubClassifier()

    def fused_attention(self, dtype: str, width: int) -> Kernel | None:
        """The kernel to use on a chip that has one, if it suits this encoder."""
        return None

    def encode_routed(
        self, stacked: PyTree, tokens: Tokens, copies: Array, key: jax.Array | None
    ) -> jax.Array:
        """Encodes text i with copy `copies[i]` of the stacked parameters: [batch, hidden]."""
        shape = tokens.lengths.shape

        def encode_text(ids: Array, length: Array, copy: Array, index: Array) -> PyTree:
            params = jax.tree.map(lambda values: values[copy], stacked)
            rngs = {} if key is None else {"dropout": jax.random.fold_in(key, index)}
            text = Tokens(ids[None], length.reshape(1, 1), tokens.width)
            return self.build(parent=None).apply({"params": params}, text, rngs=rngs)

        # A shard takes its texts in turn and recomputes them backwards, so it holds one text's
        # weights at a time.
        encode_turn = jax.checkpoint(lambda texts: jax.vmap(encode_text)(*texts))
        ids = Layout.of(tokens).to_rows(jnp.asarray(tokens.ids))
        texts = ids, tokens.lengths, copies.reshape(shape), jnp.arange(len(copies)).reshape(shape)
        encoded = jax.lax.map(encode_turn, [values.swapaxes(0, 1) for values in texts])
        return encoded.swapaxes(0, 1).reshape(len(copies), -1)

    def to_json(self) -> dict[str, Any]:
        return {"kind": self.kind} | {k: v for k, v in vars(self).items() if k != "compute"}

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Self:
        return cls(**{k: tuple(v) if isinstance(v, list) else v for k, v in fields.items()})  # type: ignore[arg-type]


def spec_from_json(stored: dict[str, Any]) -> EncoderSpec:
    return FAMILIES[stored["kind"]].from_json({k: v for k, v in stored.items() if k != "kind"})


def named_family(config: EncoderConfig) -> type[EncoderSpec] | None:
    return next(
        (family for family in FAMILIES.with_plugins().values() if config.name in family.names), None
    )


def is_checkpoint(config: EncoderConfig) -> bool:
    """Whether it names a pretrained model. This fetches nothing."""
    return named_family(config) is None


def reads_characters(config: EncoderConfig) -> bool:
    return config.name in (named_family(config) or EncoderSpec).character_level


def configure_encoder(request: EncoderRequest) -> EncoderSpec:
    name = request.config.name
    require(
        name == "word_cnn" or not request.cnn.word_vectors,
        "cnn.word_vectors needs encoder.name=word_cnn.",
    )
    require(
        not request.config.revision
        or (is_checkpoint(request.config) and not Path(request.config.location).is_dir()),
        f"encoder.revision is for models from the hub, and {name} is none. Unset it.",
    )
    if family := named_family(request.config):
        require(
            request.config.windows == 1 and not (request.config.prefix or request.config.layer),
            f"encoder.windows, prefix and layer are for pretrained transformers, not for {name}.",
        )
        return family.configure(request)
    place = Path(request.config.location)
    require(
        not any((folder / "model.json").exists() for folder in [place, place / "model"]),
        f"{name} holds a trained model, and encoder.name is for a pretrained encoder. To go on "
        f"training that model, give --config.train.init_from={name} in its place.",
    )
    by_type = {
        kind: family for family in FAMILIES.with_plugins().values() for kind in family.model_types
    }
    model_type = checkpoint_files.read_config(request.config.checkpoint).get("model_type")
    require(
        model_type in by_type,
        f"{name} has the unsupported model type {model_type!r}. Supported: {', '.join(by_type)}.",
    )
    return by_type[str(model_type)].configure(request)


def padded(tokens: Tokens) -> tuple[jax.Array, jax.Array]:
    """The ids with a row for each text, and where they are real: each [batch, width]."""
    layout = Layout.of(tokens)
    ids = jnp.where(layout.is_token, layout.to_rows(jnp.asarray(tokens.ids)), 0)
    return jax.lax.collapse(ids, 0, 2), jax.lax.collapse(layout.is_token, 0, 2)
