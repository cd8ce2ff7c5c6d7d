"""ModernBERT: rotary positions, local and global attention, gated feed-forward, and no biases."""

import dataclasses
import functools
from typing import Any, Self

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from mscl_jax.core.errors import require
from mscl_jax.core.types import Array, PyTree, Tokens
from mscl_jax.encoders.config import Pooling
from mscl_jax.encoders.hub_classifiers import HubClassifier, NormedClassifier
from mscl_jax.encoders.layers import Dropout, layer_norm, packed_dense
from mscl_jax.encoders.pretrained import TransformerSpec, WordHead
from mscl_jax.encoders.transformer import Transformer
from mscl_jax.ops.activations import ACTIVATIONS
from mscl_jax.ops.attention import attend
from mscl_jax.ops.packing import Layout

# The residual stream, and its norm. The checkpoint has a norm before every layer but the first,
# and one at the end. Here each layer ends with the next one's, so all are alike and can be scanned.
Residual = tuple[jax.Array, jax.Array]
_NAMES = {
    "words": "tok_embeddings",
    "norm": "norm",
    "query_key_value": "attn.Wqkv",
    "attention_output": "attn.Wo",
    "feed_forward_norm": "mlp_norm",
    "expand": "mlp.Wi",
    "contract": "mlp.Wo",
}


@dataclasses.dataclass(frozen=True, kw_only=True)
class ModernBertSpec(TransformerSpec):
    kind, model_types = "modernbert", ("modernbert",)
    has_final_norm, states_handed_on = True, 2

    is_global: tuple[bool, ...]  # For each layer.
    reach: int  # In a local layer, a token sees this many on either side.
    global_rotary_base: float
    local_rotary_base: float
    word_head_activation: str = "gelu"
    word_head_has_bias: bool = False

    @classmethod
    def family_fields(cls, hub: Any, name: str) -> dict[str, Any]:
        biases = [
            bias for bias in ["attention_bias", "mlp_bias", "norm_bias"] if getattr(hub, bias)
        ]
        require(not biases, f"{name} sets {biases}. Only a ModernBERT without biases works.")
        wide, local = (
            hub.rope_parameters[kind] for kind in ["full_attention", "sliding_attention"]
        )
        is_plain = wide["rope_type"] == local["rope_type"] == "default"
        require(is_plain, f"{name} scales its rotary positions; only plain ones work.")
        size = hub.hidden_size // hub.num_attention_heads
        require(
            (getattr(hub, "head_dim", None) or size) == size,
            f"{name} sets head_dim. Only heads that share hidden_size out evenly work.",
        )
        return {
            "word_head_activation": hub.classifier_activation,
            "word_head_has_bias": hub.classifier_bias,
            "feed_forward_size": hub.intermediate_size,
            "first_position": 0,
            "token_types": 0,
            "activation": hub.hidden_activation,
            "layer_norm_epsilon": hub.norm_eps,
            "is_global": tuple(kind == "full_attention" for kind in hub.layer_types),
            "reach": hub.local_attention // 2,
            "global_rotary_base": float(wide["rope_theta"]),
            "local_rotary_base": float(local["rope_theta"]),
        }

    @property
    def hub_names(self) -> tuple[str, str]:
        return "ModernBert", "model"

    @property
    def hub_classifier(self) -> HubClassifier:
        return NormedClassifier(self.hidden_size, epsilon=self.layer_norm_epsilon)

    def up_to(self, layer: int) -> Self:
        return dataclasses.replace(self, layers=layer, is_global=self.is_global[:layer])

    @property
    def word_head(self) -> WordHead:
        names = "head.dense", "head.norm", "decoder", "decoder.bias"
        return WordHead(*names, self.word_head_activation, self.word_head_has_bias, False)

    def checkpoint_name(self, path: tuple[str, ...]) -> str:
        block, module, _ = path
        if block == "embeddings":
            return f"embeddings.{_NAMES[module]}.weight"
        index = int(block.removeprefix("layer_"))
        if module != "next_norm":
            return f"layers.{index}.{_NAMES[module]}.weight"
        is_last = index + 1 == self.layers
        return "final_norm.weight" if is_last else f"layers.{index + 1}.attn_norm.weight"

    @property
    def pooler(self) -> WordHead:
        return self.word_head._replace(decoder="classifier", bias="classifier.bias")

    def hub_config(self) -> dict[str, Any]:
        kinds = {True: "full_attention", False: "sliding_attention"}
        bases = {True: self.global_rotary_base, False: self.local_rotary_base}
        return super().hub_config() | {
            "hidden_activation": self.activation,
            "norm_eps": self.layer_norm_epsilon,
            "layer_types": [kinds[is_global] for is_global in self.is_global],
            "local_attention": 2 * self.reach,
            "rope_parameters": {
                kinds[key]: {"rope_type": "default", "rope_theta": bases[key]} for key in kinds
            },
            "classifier_pooling": "mean" if self.readout.hub_pooling == Pooling.MEAN else "cls",
            "classifier_activation": "tanh",
            "classifier_bias": True,
        }

    def build(self, **module_options: Any) -> "ModernBert":
        return ModernBert(self, **module_options)

    def frequencies(self, is_global: Array | bool) -> jax.Array:
        size = self.hidden_size // self.heads
        exponents = np.arange(0, size, 2, dtype=np.float32) / size
        return jnp.where(
            is_global,
            1 / self.global_rotary_base**exponents,
            1 / self.local_rotary_base**exponents,
        )


def _rotate(heads: jax.Array, angles: jax.Array) -> jax.Array:
    first, second = jnp.split(heads, 2, axis=-1)
    cos, sin = jnp.cos(angles), jnp.sin(angles)
    rotated = jnp.concatenate([first * cos - second * sin, second * cos + first * sin], axis=-1)
    return rotated.astype(heads.dtype)


class _Embeddings(nn.Module):
    spec: ModernBertSpec

    @nn.compact
    def __call__(self, tokens: Tokens, layout: Layout) -> Residual:
        spec = self.spec
        words = nn.Embed(spec.vocab_size, spec.hidden_size, name="words")(jnp.asarray(tokens.ids))
        hidden = layer_norm(spec, "norm", use_bias=False)(spec.compute.keep_split(words))
        return hidden, hidden


class _Layer(nn.Module):
    spec: ModernBertSpec

    @nn.compact
    def __call__(
        self, residual: Residual, layout: Layout, index: Array, first_token_only: bool
    ) -> Residual:
        spec, (hidden, normed) = self.spec, residual
        dense = functools.partial(packed_dense, spec.compute, use_bias=False)
        is_global = jnp.array(spec.is_global)[index]

        projected = dense(3 * spec.hidden_size, "query_key_value", normed)
        heads = projected.reshape(*normed.shape[:2], 3 * spec.heads, -1)
        queries, keys, values = jnp.split(heads, 3, axis=2)
        angles = layout.position[..., None, None] * spec.frequencies(is_global)
        queries, keys = _rotate(queries, angles), layout.to_rows(_rotate(keys, angles))
        reach = jnp.where(is_global, spec.positions, spec.reach)
        attend_to = functools.partial(
            attend, keys=keys, values=layout.to_rows(values), is_token=layout.is_token, reach=reach
        )
        if first_token_only:
            hidden = layout.firsts(hidden)
            attended = attend_to(layout.firsts(queries)[:, :, None])[:, :, 0]
        else:
            attended = layout.from_rows(attend_to(layout.to_rows(queries)))
        attended = dense(spec.hidden_size, "attention_output", attended.reshape(hidden.shape))
        hidden += Dropout(spec.dropout)(attended)

        normed = layer_norm(spec, "feed_forward_norm", use_bias=False)(hidden)
        inputs, gates = jnp.split(dense(2 * spec.feed_forward_size, "expand", normed), 2, axis=-1)
        hidden += dense(spec.hidden_size, "contract", ACTIVATIONS[spec.activation](inputs) * gates)
        return hidden, layer_norm(spec, "next_norm", use_bias=False)(hidden)


class ModernBert(Transformer):
    embeddings_class = _Embeddings
    layer_class = _Layer

    @nn.nowrap
    def output_of(self, residual: Residual) -> jax.Array:
        return residual[1]

    @nn.nowrap
    def states_in(self, residual: Residual) -> jax.Array:
        return jnp.concatenate(residual, axis=-1)

    @nn.nowrap
    def with_states(self, residual: Residual, states: Array) -> PyTree:
        return tuple(jnp.split(states, 2, axis=-1))
