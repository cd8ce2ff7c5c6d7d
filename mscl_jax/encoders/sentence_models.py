"""How a sentence-transformers checkpoint says that it should be used."""

import re

from mscl_jax.encoders.checkpoint_files import read_optional
from mscl_jax.encoders.config import EncoderConfig, Pooling
from mscl_jax.errors import require

_POOLINGS = {"cls_token": Pooling.FIRST, "cls": Pooling.FIRST}
_POOLINGS |= {"mean_tokens": Pooling.MEAN, "mean": Pooling.MEAN}
_E5 = re.compile(r"\be5-(small|base|large)(-v2|-unsupervised)?/?$")  # Its files name no prefix.


def pooling_of(config: EncoderConfig) -> Pooling:
    if config.pooling != Pooling.OWN:
        return config.pooling
    remedy = "Set encoder.pooling to first or mean."
    listed = read_optional(config.checkpoint, "modules.json") or []
    folders = {module["type"].rpartition(".")[2]: module["path"] for module in listed}
    require("Pooling" in folders, f"{config.name} is no sentence-transformers model. {remedy}")
    stored = read_optional(config.checkpoint, f"{folders['Pooling']}/config.json") or {}
    modes = [
        name.removeprefix("pooling_mode_") if value is True else str(value)
        for name, value in stored.items()
        if name.startswith("pooling_mode") and value
    ]
    others = sorted(folders.keys() - {"Transformer", "Pooling", "Normalize"})
    require(
        len(modes) == 1 and modes[0] in _POOLINGS and not others,
        f"{config.name} pools by {' and '.join(modes + others)}, which is not built in. {remedy}",
    )
    return _POOLINGS[modes[0]]


def prefix_of(config: EncoderConfig) -> str:
    if config.prefix or config.pooling != Pooling.OWN:
        return config.prefix
    stored = read_optional(config.checkpoint, "config_sentence_transformers.json") or {}
    prompt = (stored.get("prompts") or {}).get(stored.get("default_prompt_name"))
    return prompt or ("query: " if _E5.search(config.name) else "")
