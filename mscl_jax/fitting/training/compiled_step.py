"""The train step, compiled for a mesh once for each shape of batch."""

import functools
import time

import jax
from jax.sharding import Mesh

from mscl_jax.core.devices import program_bytes, replicated, split_along
from mscl_jax.core.imports import importing_meanwhile
from mscl_jax.core.process import release_freed_memory
from mscl_jax.core.types import Batch, Metrics
from mscl_jax.fitting.training import step
from mscl_jax.fitting.training.learner import Learner
from mscl_jax.fitting.training.sharding import abstract_state, shardings_of
from mscl_jax.fitting.training.state import TrainState

_NEEDED_LATER = ["scipy.optimize", "orbax.checkpoint.v1"]  # To calibrate, and to save.


class CompiledStep:
    def __init__(self, learner: Learner, mesh: Mesh) -> None:
        self._learner, self._mesh = learner, mesh
        self._programs: dict[object, jax.stages.Compiled] = {}
        self.largest_bytes = 0  # For each device, of the programs so far.
        self.compiling_seconds = 0.0
        self.compiled_at = 0.0  # When the last of them was ready, by `time.perf_counter`.

    @functools.cached_property
    def abstract_state(self) -> TrainState:
        return abstract_state(self._learner, self._mesh)

    def compile(self, learner: Learner, batches: Batch) -> jax.stages.Compiled:
        """The batch is split over the mesh, and the state is updated in place."""
        whole, state = replicated(self._mesh), shardings_of(self.abstract_state)
        jitted = jax.jit(
            step.train_step,
            in_shardings=(whole, state, split_along(self._mesh, 1)),
            out_shardings=(state, whole),
            donate_argnums=1,
        )
        lowered = jitted.lower(learner, self.abstract_state, batches)
        with importing_meanwhile(_NEEDED_LATER):
            return lowered.compile()

    def __call__(
        self, learner: Learner, state: TrainState, batches: Batch
    ) -> tuple[TrainState, Metrics]:
        arrays, structure = jax.tree.flatten(batches.tokens)  # That holds the width.
        shape = arrays[0].shape, structure, learner.is_probing
        if shape not in self._programs:
            start = time.perf_counter()
            release_freed_memory()  # And the last step's, which the compiler would not reuse.
            self._programs[shape] = self.compile(learner, batches)
            self.largest_bytes = max(self.largest_bytes, program_bytes(self._programs[shape]))
            release_freed_memory()
            self.compiled_at = time.perf_counter()
            self.compiling_seconds += self.compiled_at - start
        return self._programs[shape](learner, state, batches)
