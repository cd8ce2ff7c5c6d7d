"""Ways to save memory that leave the gradient as it is, the cheapest first."""

import dataclasses
from collections.abc import Iterator
from typing import Any

from mscl_jax.config.root import Config
from mscl_jax.diagnostics.planning.catalogue import Target
from mscl_jax.diagnostics.planning.memory import Footprint, Step
from mscl_jax.encoders.base import is_checkpoint
from mscl_jax.fitting.setup import Setup
from mscl_jax.networks.tasks.base import Task

Changes = dict[str, Any]  # To fields of `config.train`.


def _savings(config: Config, devices: int) -> Iterator[Changes]:
    train = config.train
    changes: Changes = {}
    if devices > 1 and not train.shard_parameters:
        yield (changes := changes | {"shard_parameters": True})
    if not train.rematerialize and is_checkpoint(config.encoder):
        yield (changes := changes | {"rematerialize": True})
    size = min(train.chunk_size or train.batch_size, train.batch_size)
    while size > devices:
        size = devices * max(size // (4 * devices), 1)
        yield changes | {"chunk_size": size}


def try_savings(setup: Setup, task: Task, target: Target) -> Iterator[tuple[Changes, Footprint]]:
    """Ever thriftier settings with what they need, up to the first that fits."""
    config = setup.config
    for changes in _savings(config, target.mesh.size):
        changed = dataclasses.replace(config, train=dataclasses.replace(config.train, **changes))
        footprint = Step(dataclasses.replace(setup, config=changed), task).footprint()
        yield changes, footprint
        # Only sharding, which comes first, makes the state smaller.
        if footprint.total <= target.usable_bytes or footprint.state > target.usable_bytes:
            return
