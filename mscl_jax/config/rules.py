"""What decides a run's result and is no setting. A stored run keeps those it began with."""

import dataclasses

from mscl_jax.data.splits import SPLIT_VERSION


@dataclasses.dataclass(frozen=True)
class Rules:
    split_version: int = SPLIT_VERSION
    narrows_head: bool = True  # To a width that the encoder's own classifier has room for.
    rounds_frozen_encoder: bool = True  # To 8 bits, where that is faster.
    calms_frozen_layers: bool = True  # They have no dropout.
    hastens_rare_labels: bool = True  # In the order of a race's rows.
