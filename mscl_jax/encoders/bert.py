"""BERT, and the three that differ from it in details: DistilBERT, RoBERTa and XLM-R."""

import dataclasses
import functools
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp

from mscl_jax.core.errors import require
from mscl_jax.core.types import Array, PyTree, Tokens
from mscl_jax.encoders.hub_classifiers import HubClassifier
from mscl_jax.encoders.layers import Dense, Dropout, dense_layer, layer_norm, packed_dense
from mscl_jax.encoders.pretrained import TransformerSpec, WordHead
from mscl_jax.encoders.transformer import Transformer
from mscl_jax.ops.activations import ACTIVATIONS
from mscl_jax.ops.attention import Kernel, attend, attend_fused, kernel_agrees
from mscl_jax.ops.packing import Layout

# The stem of its classes, its weights' prefix, and the two dense layers of its classifier.
_VARIANTS = {
    "bert": ("Bert", "bert", "bert.pooler.dense", "classifier"),
    "distilbert": ("DistilBert", "distilbert", "pre_classifier", "classifier"),
    "roberta": ("Roberta", "roberta", "classifier.dense", "classifier.out_proj"),
    "xlm-roberta": ("XLMRoberta", "roberta", "classifier.dense", "classifier.out_proj"),
}
BERT_WORD_HEAD = WordHead(
    "cls.predictions.transform.dense",
    "cls.predictions.transform.LayerNorm",
    "cls.predictions.decoder",
    "cls.predictions.bias",
)
ROBERTA_WORD_HEAD = WordHead(
    "lm_head.dense", "lm_head.layer_norm", "lm_head.decoder", "lm_head.bias", "gelu"
)
_WORD_HEADS = {
    "bert": BERT_WORD_HEAD,
    "distilbert": WordHead(
        "vocab_transform", "vocab_layer_norm", "vocab_projector", "vocab_projector.bias"
    ),
    "roberta": ROBERTA_WORD_HEAD,
}
_EMBEDDING_NAMES = {
    "words": "word_embeddings",
    "positions": "position_embeddings",
    "token_types": "token_type_embeddings",
    "norm": "LayerNorm",
}
# Ours -> (BERT's and RoBERTa's, DistilBERT's).
_LAYER_NAMES = {
    "query": ("attention.self.query", "attention.q_lin"),
    "key": ("attention.self.key", "attention.k_lin"),
    "value": ("attention.self.value", "attention.v_lin"),
    "attention_output": ("attention.output.dense", "attention.out_lin"),
    "attention_norm": ("attention.output.LayerNorm", "sa_layer_norm"),
    "expand": ("intermediate.dense", "ffn.lin1"),
    "contract": ("output.dense", "ffn.lin2"),
    "output_norm": ("output.LayerNorm", "output_layer_norm"),
}
_DISTILBERT_SIZES = {
    "hidden_size": "dim",
    "num_hidden_layers": "n_layers",
    "num_attention_heads": "n_heads",
    "intermediate_size": "hidden_dim",
}


@dataclasses.dataclass(frozen=True, kw_only=True)
class BertSpec(TransformerSpec):
    kind, model_types = "transformer", tuple(_VARIANTS)

    @classmethod
    def family_fields(cls, hub: Any, name: str) -> dict[str, Any]:
        kind = getattr(hub, "position_embedding_type", "absolute")
        require(kind == "absolute", f"{name} has {kind} positions; only absolute ones work.")
        is_distilbert = hub.model_type == "distilbert"
        return {
            "feed_forward_size": hub.hidden_dim if is_distilbert else hub.intermediate_size,
            "first_position": hub.pad_token_id + 1 if "roberta" in hub.model_type else 0,
            "token_types": 0 if is_distilbert else hub.type_vocab_size,
            "activation": hub.activation if is_distilbert else hub.hidden_act,
            "layer_norm_epsilon": 1e-12 if is_distilbert else hub.layer_norm_eps,
        }

    @property
    def is_distilbert(self) -> bool:
        return self.model_type == "distilbert"

    @property
    def variant(self) -> tuple[str, str, str, str]:
        return _VARIANTS[self.model_type]

    @property
    def hub_names(self) -> tuple[str, str]:
        return self.variant[:2]

    @property
    def word_head(self) -> WordHead:
        return _WORD_HEADS[self.hub_names[1]]

    @property
    def hub_classifier(self) -> HubClassifier:
        activation = "relu" if self.is_distilbert else "tanh"
        return HubClassifier(self.hidden_size, activation, self.variant[2:])

    def build(self, **module_options: Any) -> Transformer:
        return Bert(self, **module_options)

    def fused_attention(self, dtype: str, width: int) -> Kernel | None:
        fits = self.dropout == 0 and dtype != "float32"
        head_size = self.hidden_size // self.heads
        return "cudnn" if fits and kernel_agrees("cudnn", dtype, width, head_size) else None

    def checkpoint_name(self, path: tuple[str, ...]) -> str:
        block, module, leaf = path
        leaf = "bias" if leaf == "bias" else "weight"
        if block == "embeddings":
            return f"embeddings.{_EMBEDDING_NAMES[module]}.{leaf}"
        stack = "transformer" if self.is_distilbert else "encoder"
        name = _LAYER_NAMES[module][self.is_distilbert]
        return f"{stack}.layer.{block.removeprefix('layer_')}.{name}.{leaf}"

    def hub_config(self) -> dict[str, Any]:
        if self.is_distilbert:
            renamed = {_DISTILBERT_SIZES.get(k, k): v for k, v in super().hub_config().items()}
            return renamed | {"activation": self.activation}
        return super().hub_config() | {
            "hidden_act": self.activation,
            "type_vocab_size": self.token_types,
            "layer_norm_eps": self.layer_norm_epsilon,
        }


class Heads(NamedTuple):
    """Each is [shards, rows, width, heads, size]. There may be queries for first tokens alone."""

    queries: jax.Array
    keys: jax.Array
    values: jax.Array


class Embeddings(nn.Module):
    spec: Any  # A `BertSpec`, or a relative's.

    @nn.compact
    def __call__(self, tokens: Tokens, layout: Layout) -> PyTree:
        return self.embed(tokens, layout)

    @nn.nowrap
    def embed(self, tokens: Tokens, layout: Layout, adds_positions: bool = True) -> jax.Array:
        spec = self.spec
        embed = functools.partial(nn.Embed, features=spec.hidden_size)
        words = embed(spec.vocab_size, name="words")(jnp.asarray(tokens.ids))
        hidden = spec.compute.keep_split(words)
        if spec.token_types:
            types = embed(spec.token_types, name="token_types").embedding
            if spec.separator is None:
                hidden += types[0]
            else:
                is_second = layout.follows(jnp.asarray(tokens.ids) == spec.separator)
                hidden += jnp.where(is_second[..., None], types[1], types[0])
        if adds_positions:
            hidden += embed(spec.positions, name="positions")(layout.position + spec.first_position)
        return Dropout(spec.dropout)(layer_norm(spec, "norm")(hidden))


class Layer(nn.Module):
    """Its relatives change `attention`, and hand it what their layers share."""

    spec: Any

    @nn.compact
    def __call__(
        self, hidden: PyTree, layout: Layout, index: Array, first_token_only: bool
    ) -> PyTree:
        return self.transform(hidden, layout, first_token_only)

    @nn.nowrap
    def transform(
        self, hidden: jax.Array, layout: Layout, first_token_only: bool, shared: PyTree = None
    ) -> jax.Array:
        """[shards, capacity, hidden] -> the same, or [shards, rows, hidden] for first tokens."""
        spec = self.spec
        dense = functools.partial(packed_dense, spec.compute, spec.hidden_size)
        query, key = (dense_layer(spec.compute, spec.hidden_size, n) for n in ["query", "key"])
        keys, values = layout.to_rows(key(hidden)), layout.to_rows(dense("value", hidden))
        if first_token_only:
            hidden = layout.firsts(hidden)
        queries = query(hidden)[:, :, None] if first_token_only else layout.to_rows(query(hidden))
        heads = (rows.reshape(*rows.shape[:3], spec.heads, -1) for rows in (queries, keys, values))
        attended = self.attention(Heads(*heads), layout, shared, query, key).reshape(queries.shape)
        attended = attended[:, :, 0] if first_token_only else layout.from_rows(attended)

        attended = dense("attention_output", attended)
        if not spec.is_distilbert:
            attended = Dropout(spec.dropout)(attended)
        hidden = layer_norm(spec, "attention_norm")(hidden + attended)

        expanded = packed_dense(spec.compute, spec.feed_forward_size, "expand", hidden)
        contracted = Dropout(spec.dropout)(
            dense("contract", ACTIVATIONS[spec.activation](expanded))
        )
        return layer_norm(spec, "output_norm")(hidden + contracted)

    @nn.nowrap
    def attention(
        self, heads: Heads, layout: Layout, shared: PyTree, query: Dense, key: Dense
    ) -> jax.Array:
        spec, kernel = self.spec, self.spec.compute.attention_kernel
        if kernel and spec.dropout == 0 and heads.queries.shape == heads.keys.shape:
            return attend_fused(*heads, layout.is_token, kernel)
        return attend(*heads, layout.is_token, Dropout(spec.dropout))


class RelativeLayer(Layer):
    """Passes on, beside the tokens' states, a table of relative positions that all layers read."""

    @nn.compact
    def __call__(
        self, hidden: PyTree, layout: Layout, index: Array, first_token_only: bool
    ) -> PyTree:
        states, table = hidden
        return self.transform(states, layout, first_token_only, table), table


class Bert(Transformer):
    embeddings_class = Embeddings
    layer_class = Layer
