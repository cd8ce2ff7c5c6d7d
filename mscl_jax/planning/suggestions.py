"""Ways to save memory that leave the gradient as it is, the cheapest first."""

import dataclasses
from collections.abc import Iterator
from typing import Any

from mscl_jax.config import Config
from mscl_jax.planning.catalogue import Target
from mscl_jax.planning.memory import Footprint, Step
from mscl_jax.types import TaskSpec

Changes = dict[str, Any]  # To fields of `config.train`.


def _savings(config: Config, devices: int) -> Iterator[Changes]:
    train = config.train
    changes: Changes = {}
    if devices > 1 and not train.shard_parameters:
        yield (changes := changes | {"shard_parameters": True})
    if not train.rematerialize and not config.encoder.is_cnn:
        yield (changes := changes | {"rematerialize": True})
    size = min(train.chunk_size or train.batch_size, train.batch_size)
    while size > devices:
        size = devices * max(size // (4 * devices), 1)
        yield changes | {"chunk_size": size}


def try_savings(
    config: Config, task: TaskSpec, target: Target
) -> Iterator[tuple[Changes, Footprint]]:
    """Ever thriftier settings with what they need, up to the first that fits."""
    for changes in _savings(config, target.mesh.size):
        changed = dataclasses.replace(config, train=dataclasses.replace(config.train, **changes))
        footprint = Step(changed, task, target).footprint()
        yield changes, footprint
        # Only sharding, which comes first, makes the state smaller.
        if footprint.total <= target.usable_bytes or footprint.state > target.usable_bytes:
            return
