"""Random crops and case changes, for inputs shorter and messier than the training texts."""

import dataclasses
import math

import numpy as np

from mscl_jax.core import roles

_CASE_CHANGES = (str.lower, str.upper, str.title)


@dataclasses.dataclass(slots=True)
class AugmentConfig:
    crop_probability: float = roles.tuning(0.0, within=roles.SHARE)
    min_crop: int = roles.tuning(16, within=roles.POSITIVE)  # In characters.
    case_probability: float = roles.tuning(0.0, within=roles.SHARE)

    @property
    def is_on(self) -> bool:
        return self.crop_probability > 0 or self.case_probability > 0


def augment(text: str, config: AugmentConfig, rng: np.random.Generator) -> str:
    if len(text) > config.min_crop and rng.random() < config.crop_probability:
        # Log-uniform, so that long documents yield short crops as often as long ones.
        length = round(math.exp(rng.uniform(math.log(config.min_crop), math.log(len(text)))))
        start = rng.integers(len(text) - length + 1)
        text = text[start : start + length]
    if rng.random() < config.case_probability:
        text = _CASE_CHANGES[rng.integers(len(_CASE_CHANGES))](text)
    return text
