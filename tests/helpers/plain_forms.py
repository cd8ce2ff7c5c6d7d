"""The slow, obvious forms that fast paths are held to."""

import jax
import jax.numpy as jnp
import torch


def plain_hidden_states(spec, params, ids, mask):
    def dense(layer, x):
        return x @ layer["kernel"] + layer["bias"]

    def norm(layer, x):
        x = (x - x.mean(-1, keepdims=True)) / jnp.sqrt(x.var(-1, keepdims=True) + epsilon)
        return x * layer["scale"] + layer["bias"]

    epsilon, tables = spec.layer_norm_epsilon, params["embeddings"]
    hidden = tables["words"]["embedding"][ids]
    hidden += tables["positions"]["embedding"][spec.first_position + jnp.arange(ids.shape[1])]
    if spec.token_types:
        hidden += tables["token_types"]["embedding"][0]
    hidden = norm(tables["norm"], hidden)
    for index in range(spec.layers):
        layer = params[f"layer_{index}"]
        heads = [
            dense(layer[name], hidden).reshape(*ids.shape, spec.heads, -1)
            for name in ["query", "key", "value"]
        ]
        attended = jax.nn.dot_product_attention(*heads, mask=mask[:, None, None, :])
        attended = dense(layer["attention_output"], attended.reshape(hidden.shape))
        hidden = norm(layer["attention_norm"], hidden + attended)
        expanded = jax.nn.gelu(dense(layer["expand"], hidden), approximate=False)
        hidden = norm(layer["output_norm"], hidden + dense(layer["contract"], expanded))
    return hidden


def looped_loss(features, labels, memory, memory_labels, temperature, detach):
    anchors = torch.nn.functional.normalize(features)
    memory = torch.nn.functional.normalize(memory)
    contrasts = [*(anchors.detach() if detach else anchors), *memory]
    all_labels, losses = [*labels, *memory_labels], []
    for i, anchor in enumerate(anchors):
        scores = {j: (anchor @ c / temperature).exp() for j, c in enumerate(contrasts) if j != i}
        positives = [score for j, score in scores.items() if all_labels[j] == labels[i]]
        if positives:
            losses.append(-(torch.stack(positives) / sum(scores.values())).log().mean())
    return torch.stack(losses).mean()
