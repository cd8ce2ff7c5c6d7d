"""How long and how fast a run trains, and what it records."""

import dataclasses
import enum

from mscl_jax.data.sampling import Balance
from mscl_jax.errors import require
from mscl_jax.hardware import Chip


class SelectionMetric(enum.StrEnum):
    ACCURACY = enum.auto()
    MACRO_F1 = enum.auto()
    POSITIVE_F1 = enum.auto()


class Precision(enum.StrEnum):
    AUTO = enum.auto()  # The fastest that the device has.
    FLOAT32 = enum.auto()
    BFLOAT16 = enum.auto()
    FLOAT16 = enum.auto()  # With dynamic loss scaling.


@dataclasses.dataclass(slots=True)
class TrainConfig:
    epochs: int = 10
    max_steps: int = 0  # If set, the run makes this many updates, whatever `epochs` says.
    batch_size: int = 16  # The global microbatch, which is what the contrastive loss sees.
    accumulation_steps: int = 1  # Microbatches in an update.
    learning_rate: float = 1e-5
    warmup_steps: int = 200
    shorten_warmup: bool = True  # To a tenth of the run. If not, a short run ends before its peak.
    linear_decay: bool = True
    layer_decay: float = 1.0  # Each layer learns at this share of the rate of the one above.
    probe_fraction: float = 0.0  # The share of the run in which only the head learns.
    probe_learning_rate: float = 1e-3
    init_seed: int = -1  # If set, fixes the starting weights whatever `seed` is, as a soup needs.
    clip_norm: float = 10.0  # 0 turns clipping off.
    class_weights: str = ""  # "balanced", or pairs such as "spam:5,ham:1".
    balance: Balance = Balance.NONE  # Gives each class or domain an equal share of every batch.
    selection_metric: SelectionMetric = SelectionMetric.ACCURACY
    eval_every: int = 0  # Steps between validations; 0 means once an epoch.
    checkpoint_every: int = 100  # 0 leaves only the checkpoint at each validation.
    log_every: int = 10
    sizes_per_doubling: int = 0  # More sizes of packed batch: less padding, more compiling.
    precision: Precision = Precision.AUTO
    shard_parameters: bool = False  # FSDP: weights and optimizer state are split among devices.
    rematerialize: bool = False  # A transformer's layers are recomputed in the backward pass.
    chunk_size: int = 0  # If set, gradient caching: a microbatch is encoded this many at a time.
    expects_accelerator: bool = False  # Warns if there is only a CPU.

    @property
    def chunks(self) -> int:
        return -(-self.batch_size // self.chunk_size) if self.chunk_size else 1

    def dtype(self, chip: Chip) -> str:
        return chip.fastest_dtype if self.precision == Precision.AUTO else str(self.precision)

    def validate(self) -> None:
        positive = ["epochs", "batch_size", "accumulation_steps", "learning_rate", "log_every"]
        for name in [*positive, "probe_learning_rate"]:
            require(getattr(self, name) > 0, f"train.{name} must be above 0.")
        optional = ["max_steps", "warmup_steps", "clip_norm", "eval_every", "checkpoint_every"]
        for name in [*optional, "chunk_size"]:
            require(getattr(self, name) >= 0, f"train.{name} must not be negative.")
        require(0 < self.layer_decay <= 1, "train.layer_decay must be above 0, and at most 1.")
        require(0 <= self.probe_fraction < 1, "train.probe_fraction must be in [0, 1).")
        require(-1 <= self.init_seed < 2**32, "train.init_seed is a seed, or -1 to follow seed.")
        require(
            self.sizes_per_doubling in {0, 1, 2, 4, 8, 16},
            "train.sizes_per_doubling must be 1, 2, 4, 8 or 16, or 0 to suit the device.",
        )


class Averaging(enum.StrEnum):
    NONE = enum.auto()
    EMA = enum.auto()  # An exponential average.
    SWAD = enum.auto()  # The plain mean over the validation loss's valley.


@dataclasses.dataclass(slots=True)
class AveragingConfig:
    kind: Averaging = Averaging.NONE
    decay: float = 0.99  # Of the exponential average, for each update.
    start_patience: int = 3  # The valley starts at the first loss that is the least of so many.
    end_patience: int = 6  # It ends before so many in a row
    tolerance: float = 1.3  # that are above this multiple of its first ones' mean.

    @property
    def step_decay(self) -> float | None:
        return {Averaging.EMA: float(self.decay), Averaging.SWAD: 1.0}.get(self.kind)

    def validate(self) -> None:
        require(0 <= self.decay < 1, f"averaging.decay must be in [0, 1), not {self.decay}.")
        for name in ["start_patience", "end_patience", "tolerance"]:
            require(getattr(self, name) >= 1, f"averaging.{name} must be 1 or more.")
