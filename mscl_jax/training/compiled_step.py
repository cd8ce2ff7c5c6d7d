"""The train step, compiled for a mesh once for each shape of batch."""

import functools
import time

import jax
from jax.sharding import Mesh

from mscl_jax.runtime.devices import program_bytes, replicated, split_along
from mscl_jax.runtime.process import release_freed_memory
from mscl_jax.training import step
from mscl_jax.training.learner import Learner
from mscl_jax.training.sharding import abstract_state, shardings_of
from mscl_jax.training.state import TrainState
from mscl_jax.types import Batch, Metrics


class CompiledStep:
    def __init__(self, learner: Learner, mesh: Mesh) -> None:
        self._learner, self._mesh = learner, mesh
        self._programs: dict[tuple[int, int, bool], jax.stages.Compiled] = {}
        self.largest_bytes = 0  # For each device, of the programs so far.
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
        return jitted.lower(learner, self.abstract_state, batches).compile()

    def __call__(
        self, learner: Learner, state: TrainState, batches: Batch
    ) -> tuple[TrainState, Metrics]:
        shape = batches.tokens.ids.shape[-1], batches.tokens.width, learner.is_probing
        if shape not in self._programs:
            release_freed_memory()  # And the last step's, which the compiler would not reuse.
            self._programs[shape] = self.compile(learner, batches)
            self.largest_bytes = max(self.largest_bytes, program_bytes(self._programs[shape]))
            release_freed_memory()
            self.compiled_at = time.perf_counter()
        return self._programs[shape](learner, state, batches)
