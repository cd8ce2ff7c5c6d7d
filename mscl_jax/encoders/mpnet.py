"""MPNet: RoBERTa's layers, with a learned bias on attention for each distance between tokens."""

import dataclasses
from typing import Any

import flax.linen as nn
import jax
import numpy as np

from mscl_jax.core.errors import require
from mscl_jax.core.types import PyTree, Tokens
from mscl_jax.encoders import bert
from mscl_jax.encoders.layers import Dense, Dropout
from mscl_jax.encoders.pretrained import WordHead
from mscl_jax.encoders.transformer import Transformer
from mscl_jax.ops.attention import attend, by_offset
from mscl_jax.ops.packing import Layout

_BUCKETS, _EXACT_DISTANCES, _FARTHEST = 32, 8, 128  # transformers fixes these.
_ATTENTION_NAMES = {
    "query": "attn.q",
    "key": "attn.k",
    "value": "attn.v",
    "attention_output": "attn.o",
    "attention_norm": "LayerNorm",
}


@dataclasses.dataclass(frozen=True, kw_only=True)
class MpnetSpec(bert.BertSpec):
    kind, model_types = "mpnet", ("mpnet",)

    @classmethod
    def family_fields(cls, hub: Any, name: str) -> dict[str, Any]:
        buckets = hub.relative_attention_num_buckets
        require(buckets == _BUCKETS, f"{name} has {buckets} distances; only {_BUCKETS} work.")
        return {
            "feed_forward_size": hub.intermediate_size,
            "first_position": 2,
            "token_types": 0,
            "activation": hub.hidden_act,
            "layer_norm_epsilon": hub.layer_norm_eps,
        }

    @property
    def variant(self) -> tuple[str, str, str, str]:
        return "MPNet", "mpnet", "classifier.dense", "classifier.out_proj"

    @property
    def word_head(self) -> WordHead:
        return bert.ROBERTA_WORD_HEAD

    def build(self, **module_options: Any) -> "Mpnet":
        return Mpnet(self, **module_options)

    def fused_attention(self, dtype: str, width: int) -> None:
        return None

    def checkpoint_name(self, path: tuple[str, ...]) -> str:
        block, module, leaf = path
        if module == "distances":
            return "encoder.relative_attention_bias.weight"
        if module not in _ATTENTION_NAMES:
            return super().checkpoint_name(path)
        layer, leaf = block.removeprefix("layer_"), "bias" if leaf == "bias" else "weight"
        return f"encoder.layer.{layer}.attention.{_ATTENTION_NAMES[module]}.{leaf}"


def _buckets() -> np.ndarray:
    """Near keys have a bucket each, and far ones share more and more. Each side has half."""
    offsets = np.arange(-_FARTHEST, _FARTHEST + 1)
    distances, half = abs(offsets), _BUCKETS // 2
    doublings = np.log2(np.maximum(distances, 1) / _EXACT_DISTANCES)
    steps = doublings / np.log2(_FARTHEST / _EXACT_DISTANCES) * (half - _EXACT_DISTANCES)
    far = np.minimum(_EXACT_DISTANCES + steps.astype(int), half - 1)
    return half * (offsets < 0) + np.where(distances < _EXACT_DISTANCES, distances, far)


class _Embeddings(bert.Embeddings):
    @nn.compact
    def __call__(self, tokens: Tokens, layout: Layout) -> PyTree:
        biases = nn.Embed(_BUCKETS, self.spec.heads, name="distances").embedding
        return self.embed(tokens, layout), biases


class _Layer(bert.RelativeLayer):
    @nn.nowrap
    def attention(
        self, heads: bert.Heads, layout: Layout, shared: PyTree, query: Dense, key: Dense
    ) -> jax.Array:
        bias = shared.T[:, by_offset(_buckets(), heads.queries.shape[2], heads.keys.shape[2])]
        return attend(*heads, layout.is_token, Dropout(self.spec.dropout), bias=bias)


class Mpnet(Transformer):
    embeddings_class = _Embeddings
    layer_class = _Layer
