"""The shape and tokenizer of a BERT, DistilBERT, RoBERTa, XLM-R or ModernBERT checkpoint."""

import os
from typing import Any

from mscl_jax.data.tokenizers import VocabularyTokenizer
from mscl_jax.encoders import checkpoint_files
from mscl_jax.encoders.config import EncoderConfig
from mscl_jax.encoders.modernbert import ModernBertSpec
from mscl_jax.encoders.pretrained_weights import PREFIXES
from mscl_jax.encoders.transformer import ACTIVATIONS, TransformerSpec
from mscl_jax.errors import UserError, require

# Or transformers warns that models need PyTorch, which ours do not.
os.environ.setdefault("TRANSFORMERS_NO_ADVISORY_WARNINGS", "1")


def load_spec(config: EncoderConfig) -> TransformerSpec:
    name = config.name
    stored = checkpoint_files.read_config(name)
    model_type = stored.get("model_type")
    require(
        model_type in PREFIXES,
        f"{name} has the unsupported model type {model_type!r}. Supported: {', '.join(PREFIXES)}.",
    )
    require(not stored.get("is_decoder"), f"{name} is a decoder. Use an encoder checkpoint.")

    import transformers  # Slow to import, and prediction does not need it.

    hub = transformers.AutoConfig.for_model(**stored)
    spec = (_modernbert_spec if model_type == "modernbert" else _bert_spec)(config, hub)
    require(
        spec.activation in ACTIVATIONS,
        f"{name} uses the activation {spec.activation!r}. Supported: {', '.join(ACTIVATIONS)}.",
    )
    longest = spec.positions - spec.first_position
    require(
        config.max_length <= longest,
        f"encoder.max_length is {config.max_length}, and {name} takes at most {longest} tokens.",
    )
    return spec


def _common_sizes(config: EncoderConfig, hub: Any) -> dict[str, Any]:
    return {
        "model_type": hub.model_type,
        "vocab_size": hub.vocab_size,
        "hidden_size": hub.hidden_size,
        "layers": hub.num_hidden_layers,
        "heads": hub.num_attention_heads,
        "positions": hub.max_position_embeddings,
        "dropout": config.dropout,
        "pooling": config.pooling,
    }


def _bert_spec(config: EncoderConfig, hub: Any) -> TransformerSpec:
    kind = getattr(hub, "position_embedding_type", "absolute")
    require(kind == "absolute", f"{config.name} has {kind} positions; only absolute ones work.")
    is_distilbert = hub.model_type == "distilbert"
    return TransformerSpec(
        **_common_sizes(config, hub),
        feed_forward_size=hub.hidden_dim if is_distilbert else hub.intermediate_size,
        first_position=hub.pad_token_id + 1 if "roberta" in hub.model_type else 0,
        token_types=0 if is_distilbert else hub.type_vocab_size,
        activation=hub.activation if is_distilbert else hub.hidden_act,
        layer_norm_epsilon=1e-12 if is_distilbert else hub.layer_norm_eps,
    )


def _modernbert_spec(config: EncoderConfig, hub: Any) -> ModernBertSpec:
    biases = [name for name in ["attention_bias", "mlp_bias", "norm_bias"] if getattr(hub, name)]
    require(not biases, f"{config.name} sets {biases}. Only a ModernBERT without biases works.")
    wide, local = (hub.rope_parameters[kind] for kind in ["full_attention", "sliding_attention"])
    is_plain = wide["rope_type"] == local["rope_type"] == "default"
    require(is_plain, f"{config.name} scales its rotary positions; only plain ones work.")
    return ModernBertSpec(
        **_common_sizes(config, hub),
        feed_forward_size=hub.intermediate_size,
        first_position=0,
        token_types=0,
        activation=hub.hidden_activation,
        layer_norm_epsilon=hub.norm_eps,
        is_global=tuple(kind == "full_attention" for kind in hub.layer_types),
        reach=hub.local_attention // 2,
        global_rotary_base=float(wide["rope_theta"]),
        local_rotary_base=float(local["rope_theta"]),
    )


def load_tokenizer(config: EncoderConfig, spec: TransformerSpec) -> VocabularyTokenizer:
    import transformers

    remedy = "Put the checkpoint's own tokenizer.json beside its weights."
    try:
        loaded = transformers.AutoTokenizer.from_pretrained(config.name, trust_remote_code=False)
        backend = loaded.backend_tokenizer
    except (OSError, ValueError, AttributeError, ImportError) as error:
        raise UserError(f"Could not load {config.name}'s tokenizer: {error} {remedy}") from error
    # Given no tokenizer files, transformers makes one that knows the special tokens alone.
    require(len(loaded) > len(loaded.all_special_ids), f"{config.name} has no tokenizer. {remedy}")
    require(
        max(backend.get_vocab().values()) < spec.vocab_size,
        f"{config.name}'s tokenizer does not fit its {spec.vocab_size} embeddings. {remedy}",
    )
    return VocabularyTokenizer(backend, config.max_length, config.tail_length)
