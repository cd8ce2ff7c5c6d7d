"""What a run keeps fixed: the model, the objectives, the optimizer and how they are computed."""

import dataclasses

import jax
import numpy as np
import optax
from flax import struct

from mscl_jax.config.train import Tuning
from mscl_jax.core.devices import split_along
from mscl_jax.core.types import Array, PyTree
from mscl_jax.encoders.base import EncoderSpec
from mscl_jax.encoders.compute import Compute
from mscl_jax.fitting.setup import Setup
from mscl_jax.fitting.training.freezing import Freezing
from mscl_jax.fitting.training.optimizer import Adam
from mscl_jax.networks.architectures import Architecture
from mscl_jax.networks.tasks.base import Task
from mscl_jax.objectives.base import Objective
from mscl_jax.objectives.risk import Risk
from mscl_jax.ops.attention import Kernel


class Learner(struct.PyTreeNode):
    model: Architecture = struct.field(pytree_node=False)
    chunks: int = struct.field(pytree_node=False)  # In a microbatch.
    momentum: float = struct.field(pytree_node=False)  # Of the averaged model; 0 for none.
    optimizer: Adam
    total_steps: int
    objectives: tuple[Objective, ...]
    seed: Array
    init_seed: Array
    average_decay: float | None  # Of the weights' average; None for no average.
    is_probing: bool = struct.field(pytree_node=False, default=False)  # The encoders are frozen.
    freezing: Freezing = struct.field(pytree_node=False, default=Freezing())

    @property
    def init_key(self) -> jax.Array:
        return jax.random.split(jax.random.key(self.init_seed))[0]

    @property
    def dropout_key(self) -> jax.Array:
        return jax.random.split(jax.random.key(self.seed))[1]

    @property
    def compute(self) -> Compute:
        return self.model.encoder_spec.compute

    def transformation(self, params: PyTree) -> optax.GradientTransformationExtraArgs:
        depths = jax.tree.map(lambda _: 0, params) | {"model": self.model.depths(params["model"])}
        return self.optimizer.chain(depths, freezes_encoders=self.is_probing)

    def probing(self, rate: float) -> "Learner":
        return self.replace(is_probing=True, optimizer=self.optimizer.at_constant(rate))


def make_learner(
    setup: Setup,
    task: Task,
    spec: EncoderSpec,
    total_steps: int,
    attention_kernel: Kernel | None = None,
    class_weights: np.ndarray | None = None,
) -> Learner:
    config, method, train = setup.config, setup.method, setup.config.train
    sharding = split_along(setup.mesh, 0) if train.shard_parameters else None
    dtype, is_cpu = train.dtype(setup.chip), not setup.chip.is_accelerator
    rank = train.lora_rank if train.tuning == Tuning.LORA else 0
    calm = train.frozen_layers if setup.rules.calms_frozen_layers else 0
    compute = Compute(dtype, train.rematerialize, attention_kernel, sharding, is_cpu, rank, calm)
    objectives = tuple(
        o.replace(task=type(task), class_weights=class_weights) if isinstance(o, Risk) else o
        for o in method.objectives
    )
    head = config.model
    if setup.rules.narrows_head and not train.init_from:
        size = head.head_class.fitted_size(head.projection_size, spec)
        head = dataclasses.replace(head, projection_size=size)
    restarts = tuple(_first_step(objective.starts_at, total_steps) for objective in objectives)
    return Learner(
        model=method.architecture(dataclasses.replace(spec, compute=compute), task, head),
        optimizer=Adam.of(train, total_steps, restarts),
        total_steps=total_steps,
        chunks=train.chunks,
        momentum=max(objective.averaging_momentum for objective in method.objectives),
        objectives=objectives,
        seed=np.array(config.seed, np.uint32),
        init_seed=np.array(config.seed if train.init_seed < 0 else train.init_seed, np.uint32),
        average_decay=config.averaging.step_decay,
        freezing=Freezing(train.tuning != Tuning.FULL, train.frozen_layers),
    )


def _first_step(share: float, total_steps: int) -> int:
    """Where the step's `progress`, a float32, first reaches `share`."""
    progress = np.arange(total_steps, dtype=np.float32) / np.float32(total_steps)
    return min(int(progress.searchsorted(np.float32(share))), total_steps - 1)
