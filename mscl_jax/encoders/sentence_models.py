"""How a sentence-transformers checkpoint says that it should be used."""

import dataclasses
import re
from typing import Any, NamedTuple

from mscl_jax.core.errors import require
from mscl_jax.encoders.checkpoint_files import read_optional
from mscl_jax.encoders.config import EncoderConfig, Pooling

_POOLINGS = {"cls_token": Pooling.FIRST, "cls": Pooling.FIRST}
_POOLINGS |= {"mean_tokens": Pooling.MEAN, "mean": Pooling.MEAN}
# By PyTorch's classes.
_ACTIVATIONS = {name: name.lower() for name in ["Tanh", "ReLU", "GELU", "SiLU", "Sigmoid"]}
_ACTIVATIONS |= {"Identity": "linear"}
_MODULE_ORDER = re.compile("(Transformer )?Pooling( Dense| Normalize)*")
_VECTOR = "sentence_embedding"
# These would override the files of the transformer or of its tokenizer.
_OVERRIDES = ["config_args", "config_kwargs", "tokenizer_args", "processor_kwargs"]
_E5 = re.compile(r"\be5-(small|base|large)(-v2|-unsupervised)?/?$")  # Its files name no prefix.
_REMEDY = "Set encoder.pooling to first or mean."


class DenseModule(NamedTuple):
    """A layer that follows the pooling."""

    folder: str  # Of its weights, within the checkpoint.
    size: int
    activation: str
    has_bias: bool
    adds_input: bool  # Through a second matrix, if the sizes differ.
    normalizes_input: bool


@dataclasses.dataclass(frozen=True)
class Usage:
    pooling: Pooling
    prefix: str
    pools_prefix: bool = True
    folds_case: bool = False
    dense_modules: tuple[DenseModule, ...] = ()
    kept_features: int | None = None


def usage_of(config: EncoderConfig) -> Usage:
    """The checkpoint is consulted only under `encoder.pooling=own`."""
    if config.pooling != Pooling.OWN:
        return Usage(config.pooling, config.prefix)
    listed = read_optional(config.checkpoint, "modules.json") or []
    kinds = [module["type"].rpartition(".")[2] for module in listed]
    require("Pooling" in kinds, f"{config.name} is no sentence-transformers model. {_REMEDY}")
    _require_built_in(config, bool(_MODULE_ORDER.fullmatch(" ".join(kinds))), f"chains {kinds}")
    folders = [module["path"] for module in listed]

    pooling = _settings(config, f"{folders[kinds.index('Pooling')]}/config.json")
    modes = [
        name.removeprefix("pooling_mode_") if value is True else str(value)
        for name, value in pooling.items()
        if name.startswith("pooling_mode") and value
    ]
    is_known = len(modes) == 1 and modes[0] in _POOLINGS
    _require_built_in(config, is_known, f"pools by {' and '.join(modes)}")

    model = _settings(config, "config_sentence_transformers.json")
    prompt = (model.get("prompts") or {}).get(model.get("default_prompt_name"))
    return Usage(
        _POOLINGS[modes[0]],
        config.prefix or prompt or ("query: " if _E5.search(config.name) else ""),
        pooling.get("include_prompt", True),
        bool(_transformer_settings(config).get("do_lower_case")),
        tuple(
            _dense_module(config, folders[at], kinds[at - 1] == "Normalize")
            for at, kind in enumerate(kinds)
            if kind == "Dense"
        ),
        model.get("truncate_dim"),
    )


def _settings(config: EncoderConfig, filename: str) -> dict[str, Any]:
    return read_optional(config.checkpoint, filename) or {}


def _require_built_in(config: EncoderConfig, is_built_in: bool, habit: str) -> None:
    require(is_built_in, f"{config.name} {habit}, which is not built in. {_REMEDY}")


def _transformer_settings(config: EncoderConfig) -> dict[str, Any]:
    families = ["bert", "roberta", "distilbert", "xlm-roberta"]  # Early releases named the file so.
    found = (_settings(config, f"sentence_{family}_config.json") for family in families)
    stored: dict[str, Any] = next(filter(None, found), {})
    odd = [name for name in _OVERRIDES if set(stored.get(name) or ()) - {"model_max_length"}]
    if stored.get("transformer_task", "feature-extraction") != "feature-extraction":
        odd.append("transformer_task")
    _require_built_in(config, not odd, f"sets {' and '.join(odd)}")
    return stored


def _dense_module(config: EncoderConfig, folder: str, normalizes_input: bool) -> DenseModule:
    stored = _settings(config, f"{folder}/config.json")
    require("out_features" in stored, f"{config.name} lacks {folder}/config.json. Fetch it again.")
    activation = stored.get("activation_function", "torch.nn.Tanh")
    name = activation.rpartition(".")[2]
    is_known = activation.startswith("torch.") and name in _ACTIVATIONS
    _require_built_in(config, is_known, f"uses the activation {activation}")
    ends = {stored.get(f"module_{end}_name") or _VECTOR for end in ["input", "output"]}
    _require_built_in(config, ends == {_VECTOR}, f"has a Dense module on {ends - {_VECTOR}}")
    return DenseModule(
        folder,
        stored["out_features"],
        _ACTIVATIONS[name],
        stored.get("bias", True),
        stored.get("use_residual", False),
        normalizes_input,
    )
