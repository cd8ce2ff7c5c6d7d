"""How long and how fast a run trains, and what it records."""

import dataclasses
import enum

from mscl_jax.core import roles
from mscl_jax.core.errors import require
from mscl_jax.core.hardware import Chip, Precision
from mscl_jax.core.roles import Trait
from mscl_jax.data.sampling import Balance


class SelectionMetric(enum.StrEnum):
    AUTO = enum.auto()  # Accuracy, or micro-F1 where a text has several labels.
    ACCURACY = enum.auto()
    MACRO_F1 = enum.auto()
    POSITIVE_F1 = enum.auto()
    MICRO_F1 = enum.auto()


class Tuning(enum.StrEnum):
    """What becomes of a pretrained encoder."""

    FULL = enum.auto()
    FROZEN = enum.auto()  # It reads each text once, and only the head learns.
    LORA = enum.auto()  # Its dense layers change by products of thin matrices.


@dataclasses.dataclass(slots=True)
class TrainConfig:
    epochs: int = roles.model(10)  # A cloze may do with none.
    # If set, the run makes this many updates, whatever `epochs` says.
    max_steps: int = roles.model(0, Trait.BY_BATCH)
    # The global microbatch, which is what the contrastive loss sees.
    batch_size: int = roles.model(16, within=roles.POSITIVE)
    accumulation_steps: int = roles.model(1, within=roles.POSITIVE)  # Microbatches in an update.
    learning_rate: float = roles.tuning(1e-5, within=roles.POSITIVE)
    warmup_steps: int = roles.tuning(200, Trait.BY_BATCH)
    # To a tenth of the run. If not, a short run ends before its peak.
    shorten_warmup: bool = roles.tuning(True)
    linear_decay: bool = roles.tuning(True)
    # Each layer learns at this share of the rate of the one above.
    layer_decay: float = roles.tuning(1.0, within=roles.UP_TO_ONE)
    weight_decay: float = roles.tuning(0.0)  # As in AdamW. Biases and norms are spared.
    # The share of the run in which only the head learns.
    probe_fraction: float = roles.tuning(0.0, within=roles.BELOW_ONE)
    probe_learning_rate: float = roles.tuning(1e-3, within=roles.POSITIVE)
    # If set, fixes the starting weights whatever `seed` is, as a soup needs.
    init_seed: int = roles.replicate(-1, within=roles.ANY)
    clip_norm: float = roles.tuning(10.0)  # 0 turns clipping off.
    class_weights: str = roles.tuning("")  # "balanced", or pairs such as "spam:5,ham:1".
    # Gives each class or domain an equal share of every batch.
    balance: Balance = roles.tuning(Balance.NONE)
    selection_metric: SelectionMetric = roles.tuning(SelectionMetric.AUTO)
    # Steps between validations; 0 means once an epoch.
    eval_every: int = roles.tuning(0, Trait.BY_BATCH)
    # If set, a checkpoint is saved every so many steps, and at each validation.
    checkpoint_every: int = roles.execution(0, Trait.FREE)
    log_every: int = roles.execution(10, Trait.FREE, within=roles.POSITIVE)
    # A short run logs its objectives' gradient ratios only if this is set.
    gradient_ratios: bool = roles.execution(False, Trait.FREE)
    # More sizes of packed batch: less padding, more compiling.
    sizes_per_doubling: int = roles.execution(0)
    precision: Precision = roles.execution(Precision.AUTO)
    # FSDP: weights and optimizer state are split among devices.
    shard_parameters: bool = roles.execution(False, Trait.FREE)
    # A transformer's layers are recomputed in the backward pass.
    rematerialize: bool = roles.execution(False, Trait.FREE)
    # If set, gradient caching: a microbatch is encoded this many at a time.
    chunk_size: int = roles.execution(0, Trait.BY_BATCH)
    expects_accelerator: bool = roles.execution(False, Trait.FREE)  # Warns if there is only a CPU.
    # The most work that a crash may cost.
    checkpoint_minutes: float = roles.execution(10.0, Trait.FREE, within=roles.POSITIVE)
    # Leaves out of training the embeddings of tokens that no training text holds.
    compact_embeddings: bool = roles.execution(True, Trait.FREE)
    tuning: Tuning = roles.model(Tuning.FULL, Trait.VARIANT)
    lora_rank: int = roles.tuning(8, within=roles.POSITIVE)
    # If set, the embeddings and so many of the lowest layers do not learn.
    frozen_layers: int = roles.tuning(0)
    # The most disk for those layers' outputs, which a CPU keeps for later epochs and runs.
    state_cache_gb: float = roles.execution(10.0, Trait.FREE)
    # If set, the run ends after so many validations in a row that select nothing new.
    patience: int = roles.tuning(0)
    # If set, a frozen encoder's linear head is fitted at once, and more fits closer.
    head_cost: float = roles.tuning(0.0)
    init_from: str = roles.model("", Trait.VARIANT)  # A trained model to go on from.

    @property
    def chunks(self) -> int:
        return -(-self.batch_size // self.chunk_size) if self.chunk_size else 1

    def dtype(self, chip: Chip) -> str:
        return Precision(self.precision).dtype(chip)

    def validate(self) -> None:
        require(
            self.precision != Precision.INT8 or self.tuning == Tuning.FROZEN,
            "Nothing learns in 8 bits, so train.precision=int8 needs train.tuning=frozen.",
        )
        require(-1 <= self.init_seed < 2**32, "train.init_seed is a seed, or -1 to follow seed.")
        require(
            self.sizes_per_doubling in {0, 1, 2, 4, 8, 16},
            "train.sizes_per_doubling must be 1, 2, 4, 8 or 16, or 0 to suit the device.",
        )


@dataclasses.dataclass(slots=True)
class DistilConfig:
    teacher: str = roles.model("", Trait.VARIANT)  # A trained model, whose answers are learned.
    unlabelled: str = roles.data("", Trait.VARIANT)  # A table of more texts for it to answer.

    def validate(self) -> None:
        require(
            bool(self.teacher) or not self.unlabelled, "distil.unlabelled needs distil.teacher."
        )


class Averaging(enum.StrEnum):
    NONE = enum.auto()
    EMA = enum.auto()  # An exponential average.
    SWAD = enum.auto()  # The plain mean over the validation loss's valley.


@dataclasses.dataclass(slots=True)
class AveragingConfig:
    kind: Averaging = roles.model(Averaging.NONE, Trait.VARIANT)
    # Of the exponential average, for each update.
    decay: float = roles.tuning(0.99, within=roles.BELOW_ONE)
    # The valley starts at the first loss that is the least of so many.
    start_patience: int = roles.tuning(3, within=roles.ONE_OR_MORE)
    # It ends before so many in a row that are above `tolerance` times its first ones' mean.
    end_patience: int = roles.tuning(6, within=roles.ONE_OR_MORE)
    tolerance: float = roles.tuning(1.3, within=roles.ONE_OR_MORE)

    @property
    def step_decay(self) -> float | None:
        return {Averaging.EMA: float(self.decay), Averaging.SWAD: 1.0}.get(self.kind)
