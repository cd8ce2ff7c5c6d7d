"""The memory that the train step needs on each device, for the largest batch that it can meet."""

import dataclasses
import math
import re

import jax
import numpy as np

from mscl_jax.core.devices import program_bytes, replicated, split_along
from mscl_jax.core.types import Batch, Tokens
from mscl_jax.encoders.base import EncoderSpec, configure_encoder
from mscl_jax.fitting.setup import Setup
from mscl_jax.fitting.training.compiled_step import CompiledStep
from mscl_jax.fitting.training.learner import Learner, make_learner
from mscl_jax.fitting.training.state import TrainState
from mscl_jax.networks.tasks.base import Task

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
    """A config's train step, with abstract arguments."""

    def __init__(self, setup: Setup, task: Task) -> None:
        setup.method.check(task, setup.config.train.batch_size)
        spec = configure_encoder(setup.encoder_request)
        learner = make_learner(setup, task, spec, _ANY_RUN_LENGTH)
        self._step = CompiledStep(learner, setup.mesh)
        whole, split = replicated(setup.mesh), split_along(setup.mesh, 1)
        self._learner = jax.tree.map(lambda leaf: _abstract(leaf, whole), learner)
        self._batches = jax.tree.map(
            lambda leaf: _abstract(leaf, split), _fullest(setup, spec, task)
        )

    @property
    def inputs(self) -> tuple[Learner, TrainState, Batch]:
        return self._learner, self._step.abstract_state, self._batches

    @property
    def state_bytes(self) -> int:
        return sum(
            math.prod(leaf.sharding.shard_shape(leaf.shape)) * leaf.dtype.itemsize
            for leaf in jax.tree.leaves(self._step.abstract_state)
        )

    def compile(self) -> jax.stages.Compiled:
        return self._step.compile(self._learner, self._batches)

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


def _fullest(setup: Setup, spec: EncoderSpec, task: Task) -> Batch:
    """An update in which every text has the greatest length."""
    train, max_length = setup.config.train, setup.config.encoder.max_length
    max_length *= setup.config.encoder.windows
    shapes, shards = setup.batch_shapes(spec), setup.shards
    width = shapes.width(max_length, max_length)
    rows = -(-train.batch_size // shards)
    capacity = shapes.capacity(rows * max_length, rows * width)

    def zeros(*shape: int) -> np.ndarray:
        return np.zeros((train.accumulation_steps, *shape), np.int32)

    tokens, column = (
        Tokens(zeros(shards, capacity), zeros(shards, rows), width),
        zeros(shards * rows),
    )
    labels = zeros(shards * rows, len(task.labels)) if task.is_multi_label else column
    return Batch(
        tokens, labels, column, column.astype(bool), zeros(shards * rows, 2), text_ids=column
    )
