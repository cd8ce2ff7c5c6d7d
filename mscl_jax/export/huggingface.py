"""A bundle as a folder that PyTorch's transformers loads, with no code of ours."""

import json
from pathlib import Path
from typing import cast

import jax
from flax import traverse_util

from mscl_jax.data.tokenizers import VocabularyTokenizer
from mscl_jax.encoders.pretrained import TransformerSpec
from mscl_jax.encoders.readouts import SCOPES
from mscl_jax.models import cards
from mscl_jax.models.bundle import Bundle
from mscl_jax.models.stored import save_weights
from mscl_jax.networks.architectures import Architecture, Single


def head_obstacle(model: Architecture) -> str | None:
    """Why transformers' classifier cannot compute this model, if it cannot."""
    spec = model.encoder_spec
    if not isinstance(spec, TransformerSpec):
        return f"transformers has no {spec.kind} like this one"
    if not isinstance(model, Single):
        return "it has several encoders. Train a method with one, such as scl_memory"
    if spec.window:
        return "transformers reads a text in one window. Train with encoder.windows=1"
    if not (pooling := spec.readout.hub_pooling) and not model.config.head_class.wording:
        return "transformers cannot pool as this sentence model does. Set encoder.pooling=first"
    return model.make_projection(parent=None).hub_obstacle(pooling, len(model.task.labels))


def _serving_lines(bundle: Bundle, with_head: bool) -> str:
    answer = f"logits.{'sigmoid()' if bundle.task.is_multi_label else 'softmax(dim=1)'}"
    loader = "AutoModelForSequenceClassification" if with_head else "AutoModel"
    name = "probabilities" if with_head else "states"
    return "\n".join([
        "import transformers\n",
        cards.example_texts(bool(bundle.pair_columns)),
        'tokenizer = transformers.AutoTokenizer.from_pretrained(".")',
        f'model = transformers.{loader}.from_pretrained(".")',
        'batch = tokenizer(texts, padding=True, truncation=True, return_tensors="pt")',
        f"{name} = model(**batch).{answer if with_head else 'last_hidden_state'}.detach().numpy()",
        f"print({name})",
    ])  # fmt: skip


def differences(bundle: Bundle, with_head: bool) -> list[str]:
    notes = [] if with_head else ["This export is the encoder alone, without the classifier."]
    if bundle.task.is_multi_label and with_head:
        notes.append(
            "A label applies where its logit's sigmoid reaches its threshold in config.json."
        )
    if (template := bundle.tokenizer.settings().get("template", "{text}")) != "{text}":
        notes.append(
            f"This model saw each text within {template!r}, which its tokenizer does not add."
        )
    if bundle.tokenizer.tail_length:
        notes.append(
            "Its tokenizer keeps only the start of a long text, and this model saw the end too."
        )
    return notes


def write_folder(bundle: Bundle, folder: Path, with_head: bool, with_sources: bool) -> None:
    spec = cast(TransformerSpec, bundle.model.encoder_spec)
    params, (stem, prefix) = jax.device_get(bundle.params), spec.hub_names
    encoder = traverse_util.flatten_dict(params["encoder" if "encoder" in params else "shared"])
    weights = {
        f"{prefix}." * with_head + spec.checkpoint_name(path): value.T
        if path[-1] == "kernel"
        else value
        for path, value in encoder.items()
        if path[0] not in SCOPES
    }
    assert isinstance(bundle.tokenizer, VocabularyTokenizer)
    pad_id = max(spec.first_position - 1, 0) or bundle.tokenizer.vocabulary().get("[PAD]", 0)
    config = spec.hub_config() | {"pad_token_id": pad_id, "dtype": "float32"}
    config["architectures"] = [stem + ("ForSequenceClassification" if with_head else "Model")]
    if with_head:
        weights |= spec.hub_classifier.weights(params, bundle.temperature)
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
    limits = bundle.limits() + differences(bundle, with_head)
    domains = bundle.trained_on.domains if with_sources else ()
    evidence = bundle.evidence if with_sources else bundle.evidence.without_names()
    lines = _serving_lines(bundle, with_head)
    cards.write_card(folder, bundle.task, domains, evidence, limits, lines)
