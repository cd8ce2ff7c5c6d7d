"""DeBERTa-v3: BERT's layers, in which queries and keys also attend to each other's distance."""

import dataclasses
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from mscl_jax.core.errors import require
from mscl_jax.core.types import PyTree, Tokens
from mscl_jax.encoders import bert
from mscl_jax.encoders.hub_classifiers import HubClassifier
from mscl_jax.encoders.layers import Dense, Dropout, layer_norm
from mscl_jax.encoders.pretrained import WordHead
from mscl_jax.encoders.transformer import Transformer
from mscl_jax.ops.attention import attend, by_offset
from mscl_jax.ops.packing import Layout

# What sets version 3 apart among the models that transformers calls deberta-v2.
_VERSION_3 = {
    "relative_attention": True,
    "share_att_key": True,
    "position_biased_input": False,
    "norm_rel_ebd": "layer_norm",
    "type_vocab_size": 0,
}
_WORD_HEAD = WordHead(
    "lm_predictions.lm_head.dense",
    "lm_predictions.lm_head.LayerNorm",
    "lm_predictions.lm_head.decoder",
    "lm_predictions.lm_head.bias",
)
_SHARED_NAMES = {"distances": "encoder.rel_embeddings", "distance_norm": "encoder.LayerNorm"}


@dataclasses.dataclass(frozen=True, kw_only=True)
class DebertaSpec(bert.BertSpec):
    kind, model_types = "deberta", ("deberta-v2",)

    buckets: int  # On each side of a token.
    farthest: int  # The distance that reaches the last of them.
    has_legacy_word_head: bool = True  # Which is named as BERT's is.

    @classmethod
    def family_fields(cls, hub: Any, name: str) -> dict[str, Any]:
        fits = {field: getattr(hub, field, None) == value for field, value in _VERSION_3.items()}
        sizes = {"embedding_size": hub.hidden_size}
        sizes["attention_head_size"] = hub.hidden_size // hub.num_attention_heads
        fits |= {field: getattr(hub, field, size) == size for field, size in sizes.items()}
        fits["pos_att_type"] = sorted(hub.pos_att_type or []) == ["c2p", "p2c"]
        fits["conv_kernel_size"] = getattr(hub, "conv_kernel_size", 0) <= 0
        fits["position_buckets"] = getattr(hub, "position_buckets", 0) >= 2
        odd = [field for field, is_usual in fits.items() if not is_usual]
        require(not odd, f"{name} differs from DeBERTa-v3 in {odd}. Only version 3 works.")
        farthest = hub.max_relative_positions
        return {
            "feed_forward_size": hub.intermediate_size,
            "first_position": 0,
            "token_types": 0,
            "activation": hub.hidden_act,
            "layer_norm_epsilon": hub.layer_norm_eps,
            "has_legacy_word_head": hub.legacy,
            "buckets": hub.position_buckets,
            "farthest": farthest if farthest > 0 else hub.max_position_embeddings,
        }

    @property
    def variant(self) -> tuple[str, str, str, str]:
        return "DebertaV2", "deberta", "pooler.dense", "classifier"

    @property
    def word_head(self) -> WordHead:
        return bert.BERT_WORD_HEAD if self.has_legacy_word_head else _WORD_HEAD

    @property
    def hub_classifier(self) -> HubClassifier:
        return HubClassifier(self.hidden_size, "gelu", self.variant[2:])

    def build(self, **module_options: Any) -> "Deberta":
        return Deberta(self, **module_options)

    def fused_attention(self, dtype: str, width: int) -> None:
        return None

    def checkpoint_name(self, path: tuple[str, ...]) -> str:
        _, module, leaf = path
        if module in _SHARED_NAMES:
            return f"{_SHARED_NAMES[module]}.{'bias' if leaf == 'bias' else 'weight'}"
        return super().checkpoint_name(path).replace(f"self.{module}.", f"self.{module}_proj.")

    def hub_config(self) -> dict[str, Any]:
        added = {"position_buckets": self.buckets, "max_relative_positions": self.farthest}
        added |= {"pooler_hidden_size": self.hidden_size}
        return super().hub_config() | _VERSION_3 | added | {"pos_att_type": ["p2c", "c2p"]}

    def rows_of(self, offsets: np.ndarray) -> np.ndarray:
        """In the table of distances. Near keys have a row each, and far ones share ever more."""
        half = self.buckets // 2
        growth = np.log(np.maximum(abs(offsets), half) / half) / np.log((self.farthest - 1) / half)
        far = np.sign(offsets) * (np.ceil(growth * (half - 1)).astype(int) + half)
        signed = np.where(abs(offsets) <= half, offsets, far)
        return np.clip(signed + self.buckets, 0, 2 * self.buckets - 1)


class _Embeddings(bert.Embeddings):
    @nn.compact
    def __call__(self, tokens: Tokens, layout: Layout) -> PyTree:
        spec = self.spec
        table = nn.Embed(2 * spec.buckets, spec.hidden_size, name="distances").embedding
        hidden = self.embed(tokens, layout, adds_positions=False)
        return hidden, layer_norm(spec, "distance_norm")(table)


class _Layer(bert.RelativeLayer):
    @nn.nowrap
    def attention(
        self, heads: bert.Heads, layout: Layout, shared: PyTree, query: Dense, key: Dense
    ) -> jax.Array:
        spec, (queries, keys, values) = self.spec, heads
        counts = queries.shape[2], keys.shape[2]
        if is_fixed := isinstance(counts[1], int):
            # Short texts reach only the middle of the table, and the rest is never projected.
            lowest, highest = spec.rows_of(np.array([1 - counts[1], counts[0] - 1]))
            shared, farthest = shared[lowest : highest + 1], counts[1]
        else:
            # An export holds all of it projected, and cuts that for each batch.
            farthest, offsets = spec.positions, np.arange(spec.buckets)
            slack = int((spec.buckets - spec.rows_of(-offsets) - offsets).max())
            reach = jax.core.min_dim(counts[1] + slack, spec.buckets)
            lowest = spec.buckets - reach
        table = Dropout(spec.dropout)(shared[None])
        rows = by_offset(spec.rows_of(np.arange(-farthest, farthest + 1)), *counts) - lowest

        def by_distance(tokens: jax.Array, project: Dense, rows: jax.Array) -> jax.Array:
            distances = project(table).reshape(-1, *tokens.shape[-2:])
            if not is_fixed:
                distances = jax.lax.dynamic_slice_in_dim(distances, lowest, 2 * reach)
            every = jnp.einsum(
                "srthd,phd->srhtp", tokens, distances, preferred_element_type=jnp.float32
            )
            return every[..., jnp.arange(rows.shape[0])[:, None], rows]

        # The scores have three terms, and are scaled for that.
        bias = by_distance(queries, key, rows) + by_distance(keys, query, rows.T).swapaxes(-1, -2)
        bias *= (3 * queries.shape[-1]) ** -0.5
        dropout = Dropout(spec.dropout)
        return attend(queries * 3**-0.5, keys, values, layout.is_token, dropout, bias=bias)


class Deberta(Transformer):
    embeddings_class = _Embeddings
    layer_class = _Layer
