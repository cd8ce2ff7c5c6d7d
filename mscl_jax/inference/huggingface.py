"""A bundle as a folder that PyTorch's transformers loads, with no code of ours."""

import json
from pathlib import Path
from typing import Any

import jax
import numpy as np
from flax import traverse_util

from mscl_jax.architectures import Single
from mscl_jax.architectures.base import NORM_EPSILON
from mscl_jax.architectures.config import Head
from mscl_jax.data.tokenizers import VocabularyTokenizer
from mscl_jax.encoders import pretrained_weights
from mscl_jax.encoders.config import Pooling
from mscl_jax.encoders.modernbert import ModernBertSpec
from mscl_jax.encoders.transformer import TransformerSpec
from mscl_jax.inference.bundle import Bundle, save_weights

Weights = dict[str, np.ndarray]
_CLASSES = {
    "bert": "Bert",
    "distilbert": "DistilBert",
    "roberta": "Roberta",
    "xlm-roberta": "XLMRoberta",
    "modernbert": "ModernBert",
}
# The two dense layers of each family's classifier.
_HEAD_NAMES = {
    "bert": ("bert.pooler.dense", "classifier"),
    "distilbert": ("pre_classifier", "classifier"),
    "roberta": ("classifier.dense", "classifier.out_proj"),
    "xlm-roberta": ("classifier.dense", "classifier.out_proj"),
}


def head_obstacle(bundle: Bundle, spec: TransformerSpec) -> str | None:
    """Why transformers' classifier cannot compute this model, if it cannot."""
    config = bundle.model.config
    if not isinstance(bundle.model, Single):
        return "it has several encoders. Train a method with one, such as scl_memory"
    if config.head == Head.RELEASED:
        return "transformers has no such head. Train with --config.model.head=huggingface"
    if isinstance(spec, ModernBertSpec):
        if spec.layer_norm_epsilon != NORM_EPSILON:
            return f"its norms' epsilon is not {NORM_EPSILON}, and transformers has one for all"
        if config.projection_size and spec.hidden_size % config.projection_size == 0:
            return None
        return f"its head is wider. Use a model.projection_size that divides {spec.hidden_size}"
    if spec.pooling != Pooling.FIRST:
        return (
            "its classifier in transformers reads the first token. Train with encoder.pooling=first"
        )
    if config.projection_size == 0:
        if (
            spec.model_type == "distilbert"
            and 2 * len(bundle.model.task.labels) <= spec.hidden_size
        ):
            return None
    elif config.head == Head.HUGGINGFACE and config.projection_size <= spec.hidden_size:
        return None
    return (
        "transformers has no such head. Train with --config.model.head=huggingface, and a "
        f"model.projection_size from 1 to {spec.hidden_size}"
    )


def write_folder(bundle: Bundle, spec: TransformerSpec, folder: Path, with_head: bool) -> None:
    params, prefix = (
        jax.device_get(bundle.params),
        pretrained_weights.PREFIXES[spec.model_type] + ".",
    )
    encoder = traverse_util.flatten_dict(params["encoder" if "encoder" in params else "shared"])
    weights = {
        prefix * with_head + pretrained_weights.checkpoint_name(spec, path): value.T
        if path[-1] == "kernel"
        else value
        for path, value in encoder.items()
    }
    assert isinstance(bundle.tokenizer, VocabularyTokenizer)
    pad_id = max(spec.first_position - 1, 0) or bundle.tokenizer.vocabulary().get("[PAD]", 0)
    config = _config(spec) | {"pad_token_id": pad_id, "dtype": "float32"}
    config["architectures"] = [
        _CLASSES[spec.model_type] + ("ForSequenceClassification" if with_head else "Model")
    ]
    if with_head:
        head = _modernbert_head if isinstance(spec, ModernBertSpec) else _head
        weights |= head(params, spec, bundle.temperature)
        labels = bundle.model.task.labels
        config |= {
            "id2label": dict(enumerate(labels)),
            "label2id": {n: i for i, n in enumerate(labels)},
        }

    tokenizer = {
        "tokenizer_class": "PreTrainedTokenizerFast",
        "model_max_length": bundle.tokenizer.max_length,
        "model_input_names": ["input_ids", "attention_mask"],
        "pad_token": next(t for t, at in bundle.tokenizer.vocabulary().items() if at == pad_id),
    }
    folder.mkdir()
    bundle.tokenizer.save(folder)
    for name, content in {"config.json": config, "tokenizer_config.json": tokenizer}.items():
        (folder / name).write_text(json.dumps(content, indent=2) + "\n")
    save_weights(weights, folder / "model.safetensors", {"format": "pt"})


def _config(spec: TransformerSpec) -> dict[str, Any]:
    common = {
        "model_type": spec.model_type,
        "vocab_size": spec.vocab_size,
        "max_position_embeddings": spec.positions,
    }
    if spec.model_type == "distilbert":
        return common | {
            "dim": spec.hidden_size,
            "n_layers": spec.layers,
            "n_heads": spec.heads,
            "hidden_dim": spec.feed_forward_size,
            "activation": spec.activation,
        }
    common |= {
        "hidden_size": spec.hidden_size,
        "num_hidden_layers": spec.layers,
        "num_attention_heads": spec.heads,
        "intermediate_size": spec.feed_forward_size,
    }
    if isinstance(spec, ModernBertSpec):
        kinds = {True: "full_attention", False: "sliding_attention"}
        bases = {True: spec.global_rotary_base, False: spec.local_rotary_base}
        return common | {
            "hidden_activation": spec.activation,
            "norm_eps": spec.layer_norm_epsilon,
            "layer_types": [kinds[is_global] for is_global in spec.is_global],
            "local_attention": 2 * spec.reach,
            "rope_parameters": {
                kinds[key]: {"rope_type": "default", "rope_theta": bases[key]} for key in kinds
            },
            "classifier_pooling": "mean" if spec.pooling == Pooling.MEAN else "cls",
            "classifier_activation": "tanh",
            "classifier_bias": True,
        }
    return common | {
        "hidden_act": spec.activation,
        "type_vocab_size": spec.token_types,
        "layer_norm_eps": spec.layer_norm_epsilon,
    }


def _head(params: dict[str, Any], spec: TransformerSpec, temperature: float) -> Weights:
    second = params["classifier"]
    if "projection" in params:
        first = params["projection"]["dense"]
    else:
        # A linear head passes through DistilBERT's ReLU, as relu(x) - relu(-x) = x.
        first = {name: np.concatenate([value, -value], axis=-1) for name, value in second.items()}
        identity = np.eye(len(second["bias"]), dtype=np.float32)
        second = {"kernel": np.concatenate([identity, -identity]), "bias": 0 * second["bias"]}

    # Their hidden layer is as wide as the encoder. Units of zeros fill ours up.
    spare, (hidden, output) = (
        (0, spec.hidden_size - len(first["bias"])),
        _HEAD_NAMES[spec.model_type],
    )
    return {
        f"{hidden}.weight": np.pad(first["kernel"].T, [spare, (0, 0)]),
        f"{hidden}.bias": np.pad(first["bias"], spare),
        f"{output}.weight": np.pad(second["kernel"].T, [(0, 0), spare]) / temperature,
        f"{output}.bias": second["bias"] / temperature,
    }


def _modernbert_head(params: dict[str, Any], spec: TransformerSpec, temperature: float) -> Weights:
    """Theirs is as wide as the encoder. Copies of our units leave the norm's statistics alone."""
    dense, norm = params["projection"]["dense"], params["projection"]["norm"]
    kernel, bias = params["classifier"]["kernel"], params["classifier"]["bias"]
    copies = spec.hidden_size // len(kernel)
    return {
        "head.dense.weight": np.tile(dense["kernel"], copies).T,
        "head.dense.bias": np.tile(dense["bias"], copies),
        "head.norm.weight": np.tile(norm["scale"], copies),
        "classifier.weight": np.tile(kernel.T, copies) / (copies * temperature),
        "classifier.bias": (bias + norm["bias"] @ kernel) / temperature,  # Their norm has no bias.
    }
