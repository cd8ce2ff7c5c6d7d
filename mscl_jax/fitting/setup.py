"""What is decided once for a run, and then handed down."""

import contextlib
import dataclasses
import logging
from collections.abc import Callable, Iterator

from jax.sharding import Mesh

from mscl_jax.config.methods import Method, resolve_method
from mscl_jax.config.root import Config
from mscl_jax.config.rules import Rules
from mscl_jax.config.train import Tuning
from mscl_jax.core.hardware import Chip, Precision
from mscl_jax.core.progress import Display
from mscl_jax.core.registry import is_built_in
from mscl_jax.data.packing import BatchShapes
from mscl_jax.data.summary import Summary
from mscl_jax.encoders.base import EncoderRequest, EncoderSpec
from mscl_jax.encoders.compute import Compute
from mscl_jax.fitting.stopwatch import Stopwatch

_logger = logging.getLogger(__name__)
_LEAST_ROUNDED_OPERATIONS = 2e7  # For a token. A smaller encoder gains no time from 8 bits.
Report = Callable[[int, dict[str, float]], None]  # Of a finished step, and what was logged for it.


class Observer:
    """Is told how a run goes. This one only logs."""

    row_display: Display | None = None  # For the passes over the data that come before training.

    def say(self, message: str) -> None:
        _logger.info(message)

    def describe(self, summary: Summary) -> None:
        """Before training."""

    @contextlib.contextmanager
    def progress(self, start: int, total: int) -> Iterator[Report]:
        yield lambda step, row: _logger.info("Step %d of %d: %s", step, total, row) if row else None


@dataclasses.dataclass(frozen=True)
class Setup:
    config: Config
    method: Method
    mesh: Mesh
    chip: Chip  # Of the mesh's devices, or of those that they stand in for.
    observer: Observer = dataclasses.field(default_factory=Observer)
    stopwatch: Stopwatch = dataclasses.field(default_factory=Stopwatch)
    rules: Rules = dataclasses.field(default_factory=Rules)
    saves_last_step: bool = True  # Not in a trial, whose checkpoints are deleted when it ends.

    @classmethod
    def of(cls, config: Config, mesh: Mesh, chip: Chip | None = None) -> "Setup":
        return cls(config, resolve_method(config), mesh, chip or Chip.of(mesh.devices.flat[0]))

    @property
    def encoder_request(self) -> EncoderRequest:
        config = self.config
        return EncoderRequest(
            config.encoder, config.cnn, self.method.has_one_encoder, config.ngrams
        )

    @property
    def prediction_compute(self) -> Compute:
        """As `predict` would have it in the run's precision. A CPU only imitates float16."""
        dtype, is_cpu = self.config.train.dtype(self.chip), not self.chip.is_accelerator
        return Compute("float32" if is_cpu and dtype == "float16" else dtype, is_cpu=is_cpu)

    def reads_in_int8(self, spec: EncoderSpec) -> bool:
        """No timing decides this, so that a run gives the same model every time."""
        train = self.config.train
        if train.precision != Precision.AUTO:
            return train.precision == Precision.INT8
        can = train.tuning == Tuning.FROZEN and is_built_in(type(spec))
        gains = not self.chip.is_accelerator and spec.token_operations >= _LEAST_ROUNDED_OPERATIONS
        return can and gains and self.rules.rounds_frozen_encoder

    @property
    def shards(self) -> int:
        """Of a microbatch."""
        return self.mesh.size * self.config.train.chunks

    @property
    def idle_devices(self) -> int:
        """Those whose share of every microbatch is all padding."""
        train = self.config.train
        rows_each = -(-train.batch_size // self.shards) * train.chunks
        return self.mesh.size - -(-train.batch_size // rows_each)

    @property
    def steps_ahead(self) -> int:
        """A step's results are read this many steps later, so that no device waits for the host."""
        return 8 if self.chip.is_accelerator else 2

    def batch_shapes(self, spec: EncoderSpec) -> BatchShapes:
        sizes = self.config.train.sizes_per_doubling
        return BatchShapes.choose(
            self.chip.is_accelerator, spec.pays_for_width, sizes, spec.token_operations
        )
