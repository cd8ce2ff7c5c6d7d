"""Assembles, from a config and the source data, everything that a step needs."""

import dataclasses
import functools

import jax
import numpy as np
from jax.sharding import Mesh

from mscl_jax.config import Config
from mscl_jax.data.batches import Batches
from mscl_jax.data.examples import Examples
from mscl_jax.data.packing import Ladder
from mscl_jax.data.sampling import Balance
from mscl_jax.devices import program_bytes, put, release_compiler_memory, replicated, split_along
from mscl_jax.encoders.compute import Compute
from mscl_jax.encoders.loading import EncoderSource, EncoderSpec
from mscl_jax.encoders.transformer import TransformerSpec
from mscl_jax.hardware import Chip
from mscl_jax.methods import resolve_method
from mscl_jax.objectives.base import Objective
from mscl_jax.objectives.class_weights import class_weights, with_weights
from mscl_jax.ops.attention import kernel_agrees
from mscl_jax.train_config import TrainConfig
from mscl_jax.training.inputs import Inputs
from mscl_jax.training.learner import Learner, make_learner
from mscl_jax.training.sharding import abstract_state, shardings_of
from mscl_jax.training.state import TrainState, initial_state
from mscl_jax.training.step import jit_step
from mscl_jax.types import Metrics, PyTree, TaskSpec, Unlabelled


@dataclasses.dataclass(frozen=True)
class Continuation:
    """Training that starts from a whole model, and adds unlabelled texts and losses on them."""

    params: PyTree
    objectives: tuple[Objective, ...]
    texts: np.ndarray
    rows: Unlabelled


class Trainer:
    """Compiles no step and loads no weights until a state or a step is asked for."""

    def __init__(
        self,
        config: Config,
        task: TaskSpec,
        examples: Examples,
        mesh: Mesh,
        encoder: EncoderSource | None = None,
        continuation: Continuation | None = None,
    ) -> None:
        method, train = resolve_method(config), config.train
        method.check(task, train.batch_size)
        self.mesh, chip = mesh, Chip.of(mesh.devices.flat[0])

        self.config, self._continuation = config, continuation
        self.encoder = encoder or Inputs().encoder(config, examples)
        spec, balance = self.encoder.spec, Balance(train.balance)
        self.batches = Batches(
            examples,
            task,
            self.encoder.tokenizer,
            seed=config.seed,
            batch_size=train.batch_size,
            microbatches=train.accumulation_steps,
            shards=mesh.size * train.chunks,
            ladder=Ladder.choose(
                chip.is_accelerator, spec.pays_for_width, train.sizes_per_doubling
            ),
            augmentation=config.augment,
            balance=balance.with_domains() if method.balances_domains else balance,
            unlabelled=(continuation.texts, continuation.rows) if continuation else None,
        )
        spec = dataclasses.replace(spec, compute=_compute(train, spec, chip, self.batches.width))
        self.total_steps = train.max_steps or train.epochs * self.batches.steps_per_epoch
        added = continuation.objectives if continuation else ()
        learner = make_learner(config, task, spec, self.total_steps, mesh, added)
        if train.class_weights and len(examples):
            weights = class_weights(train.class_weights, task, examples.labels)
            learner = learner.replace(objectives=tuple(with_weights(learner.objectives, weights)))
        self.learner: Learner = put(learner, replicated(mesh))
        self._prober: Learner = put(learner.probing(train.probe_learning_rate), replicated(mesh))
        self._probe_steps = learner.optimizer.first_step
        self.last_restart = max(learner.optimizer.restarts, default=0)
        self._compiled: dict[tuple[int, int, bool], jax.stages.Compiled] = {}
        self.step_bytes = 0  # For each device, of the largest step so far.

    @functools.cached_property
    def abstract_state(self) -> TrainState:
        return abstract_state(self.learner, self.mesh)

    def initial_state(self) -> TrainState:
        shardings = shardings_of(self.abstract_state)
        initialize = jax.jit(initial_state, out_shardings=shardings, donate_argnums=1)
        if self._continuation:
            return initialize(self.learner, None, self._continuation.params)
        return initialize(self.learner, put(self.encoder.load_params(), replicated(self.mesh)))

    def step(self, state: TrainState, step: int) -> tuple[TrainState, Metrics]:
        """Starts update number `step`, counted from 0, without waiting. Consumes `state`."""
        batches = put(self.batches[step], split_along(self.mesh, 1))
        learner = self._prober if step < self._probe_steps else self.learner
        shape = batches.tokens.ids.shape[-1], batches.tokens.width, learner.is_probing
        if shape not in self._compiled:
            jitted = jit_step(self.mesh, shardings_of(self.abstract_state))
            self._compiled[shape] = jitted.lower(learner, state, batches).compile()
            self.step_bytes = max(self.step_bytes, program_bytes(self._compiled[shape]))
            release_compiler_memory()
        return self._compiled[shape](learner, state, batches)


def _compute(config: TrainConfig, spec: EncoderSpec, chip: Chip, width: int) -> Compute:
    dtype = config.dtype(chip)
    is_fused = (
        type(spec) is TransformerSpec  # cuDNN has no two-sided local attention for ModernBERT.
        and spec.dropout == 0
        and dtype != "float32"
        and chip.has_fused_attention
        and kernel_agrees("cudnn", dtype, width, spec.hidden_size // spec.heads)
    )
    return Compute(dtype, attention_kernel="cudnn" if is_fused else None)
