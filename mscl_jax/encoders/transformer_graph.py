"""What transformers share in an ONNX graph. States are [batch, width, hidden]."""

from collections.abc import Callable
from typing import Any

import numpy as np

from mscl_jax.ops.onnx_graph import Value
from mscl_jax.types import PyTree

# From a layer's parameters, and its queries and keys by head, to its attention's scores.
Scoring = Callable[[PyTree, Value, Value], Value]


def by_head(states: Value, heads: int) -> Value:
    """[batch, heads, width, size]."""
    return states.reshape(0, 0, heads, -1).transpose(0, 2, 1, 3)


def scaled_products(spec: Any, queries: Value, keys: Value) -> Value:
    return queries @ keys.transpose(0, 1, 3, 2) * (spec.hidden_size // spec.heads) ** -0.5


def penalties(is_visible: Value) -> Value:
    return (~is_visible).astype(np.float32) * -1e30


def attended(scores: Value, values: Value) -> Value:
    return (scores.graph.softmax(scores) @ values).transpose(0, 2, 1, 3).reshape(0, 0, -1)


def by_distance(table: np.ndarray, queries: Value, keys: Value) -> Value:
    """[queries, keys], from a table whose middle entry is for a token and itself."""
    graph = queries.graph
    offsets = graph.arange(queries.size(2))[:, None] - graph.arange(keys.size(2))
    return graph.constant(table).take(offsets + len(table) // 2)


def bert_embeddings(spec: Any, params: PyTree, ids: Value) -> Value:
    graph = ids.graph
    hidden = graph.look_up(params["words"]["embedding"], ids)
    if "token_types" in params and spec.separator is None:
        hidden += params["token_types"]["embedding"][0]
    elif "token_types" in params:
        is_separator = ids.equals(spec.separator).astype(np.int64)
        types = graph.minimum(is_separator.cumsum(1) - is_separator, 1)
        hidden += graph.constant(params["token_types"]["embedding"]).take(types)
    if "positions" in params:
        positions = graph.constant(params["positions"]["embedding"][spec.first_position :])
        hidden += positions[: ids.size(1)]
    return graph.layer_norm(hidden, params["norm"], spec.layer_norm_epsilon)


def bert_states(
    spec: Any, params: PyTree, ids: Value, mask: Value, first_token_only: bool, score: Scoring
) -> Value:
    graph, epsilon = ids.graph, spec.layer_norm_epsilon
    hidden = bert_embeddings(spec, params["embeddings"], ids)
    hiding = penalties(mask)[:, None, None]

    def transform(layer: PyTree, every: Value, hidden: Value) -> Value:
        def dense(name: str, inputs: Value) -> Value:
            return graph.dense(inputs, layer[name], is_large=True)

        keys, values = (by_head(dense(name, every), spec.heads) for name in ["key", "value"])
        scores = score(layer, by_head(dense("query", hidden), spec.heads), keys) + hiding
        hidden = dense("attention_output", attended(scores, values)) + hidden
        hidden = graph.layer_norm(hidden, layer["attention_norm"], epsilon)
        expanded = graph.activation(spec.activation, dense("expand", hidden))
        return graph.layer_norm(dense("contract", expanded) + hidden, layer["output_norm"], epsilon)

    for index in range(spec.layers):
        is_narrowed = first_token_only and index + 1 == spec.layers
        hidden = transform(
            params[f"layer_{index}"], hidden, hidden[:, :1] if is_narrowed else hidden
        )
    return hidden
