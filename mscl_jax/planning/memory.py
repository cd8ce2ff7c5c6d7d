"""The memory that the train step needs on each device, for the largest batch that it can meet."""

import dataclasses
import math
import re

import jax
import numpy as np

from mscl_jax.config import Config
from mscl_jax.data.packing import Ladder
from mscl_jax.devices import program_bytes, replicated, split_along
from mscl_jax.encoders.compute import Compute
from mscl_jax.encoders.loading import load_spec
from mscl_jax.methods import resolve_method
from mscl_jax.planning.catalogue import Target
from mscl_jax.training.learner import make_learner
from mscl_jax.training.sharding import abstract_state, shardings_of
from mscl_jax.training.step import jit_step
from mscl_jax.types import Batch, TaskSpec, Tokens

_ANY_RUN_LENGTH = 1000
_UNITS = {"": 1, "K": 2**10, "M": 2**20, "G": 2**30, "T": 2**40}
# It words this in three ways. Its "temporaries" include the arguments.
_REFUSAL = re.compile(r"RESOURCE_EXHAUSTED.*?(?:Used |temporaries \(|\(size=)([\d.]+)([KMGT]?)")


@dataclasses.dataclass(frozen=True)
class Footprint:
    """Bytes on each device."""

    state: int  # Weights, Adam's moments and the objectives' state.
    total: int


class Step:
    """A config's train step on a target, with abstract arguments."""

    def __init__(self, config: Config, task: TaskSpec, target: Target) -> None:
        method, mesh = resolve_method(config), target.mesh
        method.check(task, config.train.batch_size)
        spec = load_spec(config.encoder, config.cnn, method.has_one_encoder)
        spec = dataclasses.replace(spec, compute=Compute(config.train.dtype(target.chip)))
        learner = make_learner(config, task, spec, _ANY_RUN_LENGTH, mesh)

        whole, split = replicated(mesh), split_along(mesh, 1)
        self._learner = jax.tree.map(lambda leaf: _abstract(leaf, whole), learner)
        self._state = abstract_state(learner, mesh)
        self._batches = jax.tree.map(lambda leaf: _abstract(leaf, split), _fullest(config, target))
        self._mesh = mesh

    @property
    def state_bytes(self) -> int:
        return sum(
            math.prod(leaf.sharding.shard_shape(leaf.shape)) * leaf.dtype.itemsize
            for leaf in jax.tree.leaves(self._state)
        )

    def compile(self) -> jax.stages.Compiled:
        jitted = jit_step(self._mesh, shardings_of(self._state))
        return jitted.lower(self._learner, self._state, self._batches).compile()

    def footprint(self) -> Footprint:
        try:
            return Footprint(self.state_bytes, program_bytes(self.compile()))
        except jax.errors.JaxRuntimeError as error:
            # The TPU compiler refuses a program that does not fit, and says what it would take.
            found = _REFUSAL.search(str(error))
            if not found:
                raise
            return Footprint(self.state_bytes, round(float(found[1]) * _UNITS[found[2]]))


def _abstract(leaf: jax.typing.ArrayLike, sharding: jax.NamedSharding) -> jax.ShapeDtypeStruct:
    value = jax.typeof(leaf)
    return jax.ShapeDtypeStruct(value.shape, value.dtype, sharding=sharding)


def _fullest(config: Config, target: Target) -> Batch:
    """An update in which every text has the greatest length."""
    train, max_length = config.train, config.encoder.max_length
    ladder = Ladder.choose(target.chip.is_accelerator, True, train.sizes_per_doubling)
    shards, width = target.mesh.size * train.chunks, ladder.width(max_length, max_length)
    rows = -(-train.batch_size // shards)
    capacity = ladder.capacity(rows * max_length, rows * width)

    def zeros(*shape: int) -> np.ndarray:
        return np.zeros((train.accumulation_steps, *shape), np.int32)

    tokens, column = (
        Tokens(zeros(shards, capacity), zeros(shards, rows), width),
        zeros(shards * rows),
    )
    return Batch(
        tokens, column, column, column.astype(bool), zeros(shards * rows, 2), text_ids=column
    )
