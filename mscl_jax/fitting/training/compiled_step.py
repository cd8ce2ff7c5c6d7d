"""The train step, compiled for a mesh once for each shape of batch."""

import contextlib
import functools
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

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
        return self._lowered(learner, batches).compile()

    @contextlib.contextmanager
    def compiling(self, learner: Learner, batches: Batch) -> Iterator[None]:
        """Compiles for that shape while the body runs, since the compiler runs no Python."""
        start = time.perf_counter()
        release_freed_memory()  # And the last step's, which the compiler would not reuse.
        lowered = self._lowered(learner, batches)
        with ThreadPoolExecutor(1, "mscl-compiler") as thread:
            compiled = thread.submit(lowered.compile)
            yield
            with importing_meanwhile(_NEEDED_LATER):
                program = self._programs[_shape(learner, batches)] = compiled.result()
        self.largest_bytes = max(self.largest_bytes, program_bytes(program))
        release_freed_memory()
        self.compiled_at = time.perf_counter()
        self.compiling_seconds += self.compiled_at - start

    def __call__(
        self, learner: Learner, state: TrainState, batches: Batch
    ) -> tuple[TrainState, Metrics]:
        if (shape := _shape(learner, batches)) not in self._programs:
            with self.compiling(learner, batches):
                pass
        return self._programs[shape](learner, state, batches)

    def _lowered(self, learner: Learner, batches: Batch) -> jax.stages.Lowered:
        """The batch is split over the mesh, and the state is updated in place."""
        whole, state = replicated(self._mesh), shardings_of(self.abstract_state)
        jitted = jax.jit(
            step.train_step,
            in_shardings=(whole, state, split_along(self._mesh, 1)),
            out_shardings=(state, whole),
            donate_argnums=1,
        )
        return jitted.lower(learner, self.abstract_state, batches)


def _shape(learner: Learner, batches: Batch) -> object:
    arrays, structure = jax.tree.flatten(batches.tokens)  # That holds the width.
    return arrays[0].shape, structure, learner.is_probing
