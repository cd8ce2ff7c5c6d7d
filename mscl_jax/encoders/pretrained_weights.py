"""Maps a checkpoint's weights onto the Flax transformers' parameters."""

import jax
import numpy as np
from flax import traverse_util

from mscl_jax.encoders import checkpoint_files
from mscl_jax.encoders.transformer import TransformerSpec
from mscl_jax.errors import require
from mscl_jax.types import PyTree, Tokens

# Model type -> the prefix that a checkpoint with a task head puts before the encoder's weights.
PREFIXES = {
    "bert": "bert",
    "distilbert": "distilbert",
    "roberta": "roberta",
    "xlm-roberta": "roberta",
    "modernbert": "model",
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
_MODERNBERT_NAMES = {
    "words": "tok_embeddings",
    "norm": "norm",
    "query_key_value": "attn.Wqkv",
    "attention_output": "attn.Wo",
    "feed_forward_norm": "mlp_norm",
    "expand": "mlp.Wi",
    "contract": "mlp.Wo",
}


def checkpoint_name(spec: TransformerSpec, path: tuple[str, ...]) -> str:
    """PyTorch's name, without the model's prefix, for the parameter at `path`."""
    block, module, leaf = path
    if spec.model_type == "modernbert":
        return f"{_modernbert_name(spec, block, module)}.weight"
    leaf = "bias" if leaf == "bias" else "weight"
    if block == "embeddings":
        return f"embeddings.{_EMBEDDING_NAMES[module]}.{leaf}"
    index = block.removeprefix("layer_")
    bert_name, distilbert_name = _LAYER_NAMES[module]
    if spec.model_type == "distilbert":
        return f"transformer.layer.{index}.{distilbert_name}.{leaf}"
    return f"encoder.layer.{index}.{bert_name}.{leaf}"


def _modernbert_name(spec: TransformerSpec, block: str, module: str) -> str:
    if block == "embeddings":
        return f"embeddings.{_MODERNBERT_NAMES[module]}"
    index = int(block.removeprefix("layer_"))
    if module == "next_norm":
        return "final_norm" if index + 1 == spec.layers else f"layers.{index + 1}.attn_norm"
    return f"layers.{index}.{_MODERNBERT_NAMES[module]}"


def load_params(name: str, spec: TransformerSpec) -> PyTree:
    """The encoder's float32 parameters. Every one must be in the checkpoint, in its shape."""
    prefix = PREFIXES[spec.model_type] + "."
    weights = {k.removeprefix(prefix): v for k, v in checkpoint_files.read_weights(name).items()}
    expected = jax.eval_shape(spec.build().init, jax.random.key(0), Tokens.placeholder())["params"]

    def load(path: tuple[str, ...], parameter: jax.ShapeDtypeStruct) -> jax.Array:
        key = checkpoint_name(spec, path)
        require(key in weights, f"{name} lacks the weight {key}. Use a complete checkpoint.")
        is_transposed = path[-1] == "kernel"
        weight, shape = weights.pop(key), parameter.shape[:: -1 if is_transposed else 1]
        require(
            weight.shape == shape,
            f"{name}: the weight {key} has shape {weight.shape}, and config.json implies {shape}.",
        )
        # Moved one at a time, so that the host never holds a second copy of the model.
        return jax.device_put(np.asarray(weight.T if is_transposed else weight, np.float32))

    flat = traverse_util.flatten_dict(expected)
    return traverse_util.unflatten_dict({path: load(path, value) for path, value in flat.items()})
