"""A bundle as a folder that PyTorch's transformers loads, with no code of ours."""

import json
from pathlib import Path

import jax
from flax import traverse_util

from mscl_jax.architectures import Single
from mscl_jax.architectures.config import Head
from mscl_jax.data.tokenizers import VocabularyTokenizer
from mscl_jax.encoders.pretrained import WORD_HEAD, TransformerSpec
from mscl_jax.inference.bundle import Bundle
from mscl_jax.inference.stored import save_weights


def head_obstacle(bundle: Bundle, spec: TransformerSpec) -> str | None:
    """Why transformers' classifier cannot compute this model, if it cannot."""
    config, classes = bundle.model.config, len(bundle.task.labels)
    if not isinstance(bundle.model, Single):
        return "it has several encoders. Train a method with one, such as scl_memory"
    if spec.window:
        return "transformers reads a text in one window. Train with encoder.windows=1"
    if config.head in {Head.RELEASED, Head.CLOZE}:
        return "transformers has no such head. Train with --config.model.head=huggingface"
    return spec.head_obstacle(config.projection_size, config.head == Head.HUGGINGFACE, classes)


def write_folder(bundle: Bundle, spec: TransformerSpec, folder: Path, with_head: bool) -> None:
    params, (stem, prefix) = jax.device_get(bundle.params), spec.hub_names
    encoder = traverse_util.flatten_dict(params["encoder" if "encoder" in params else "shared"])
    weights = {
        f"{prefix}." * with_head + spec.checkpoint_name(path): value.T
        if path[-1] == "kernel"
        else value
        for path, value in encoder.items()
        if path[0] != WORD_HEAD
    }
    assert isinstance(bundle.tokenizer, VocabularyTokenizer)
    pad_id = max(spec.first_position - 1, 0) or bundle.tokenizer.vocabulary().get("[PAD]", 0)
    config = spec.hub_config() | {"pad_token_id": pad_id, "dtype": "float32"}
    config["architectures"] = [stem + ("ForSequenceClassification" if with_head else "Model")]
    if with_head:
        weights |= spec.head_weights(params, bundle.temperature)
        labels = bundle.task.labels
        config |= {
            "id2label": dict(enumerate(labels)),
            "label2id": {n: i for i, n in enumerate(labels)},
        }
        if bundle.task.is_multi_label:
            config["problem_type"] = "multi_label_classification"
            config["thresholds"] = dict(zip(labels, bundle.task.thresholds, strict=True))

    inputs = ["input_ids", *["token_type_ids"] * (spec.separator is not None), "attention_mask"]
    tokenizer = {
        "tokenizer_class": "PreTrainedTokenizerFast",
        "model_max_length": spec.window or bundle.tokenizer.max_length,
        "model_input_names": inputs,
        "split_special_tokens": bool(bundle.pair_columns),
        "pad_token": next(t for t, at in bundle.tokenizer.vocabulary().items() if at == pad_id),
    }
    folder.mkdir()
    bundle.tokenizer.save(folder)
    for name, content in {"config.json": config, "tokenizer_config.json": tokenizer}.items():
        (folder / name).write_text(json.dumps(content, indent=2) + "\n")
    save_weights(weights, folder / "model.safetensors", {"format": "pt"})
