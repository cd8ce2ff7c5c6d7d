"""Joins the source data to the compiled step."""

import dataclasses
import functools

import jax
import numpy as np
from jax.sharding import Mesh

from mscl_jax.core.devices import put, put_weights, replicated, split_along
from mscl_jax.core.types import Batch, Metrics, PyTree, Unlabelled
from mscl_jax.data.batches import Batches
from mscl_jax.data.examples import Examples
from mscl_jax.data.sampling import Balance
from mscl_jax.encoders.base import EncoderSource
from mscl_jax.encoders.low_rank import folded
from mscl_jax.fitting.setup import Setup
from mscl_jax.fitting.training.cloze_start import starting_classifier
from mscl_jax.fitting.training.compact_table import CompactTable
from mscl_jax.fitting.training.compiled_step import CompiledStep
from mscl_jax.fitting.training.frozen_states import FrozenStates
from mscl_jax.fitting.training.learner import Learner, make_learner
from mscl_jax.fitting.training.prefetching import Prefetcher
from mscl_jax.fitting.training.sharding import shardings_of
from mscl_jax.fitting.training.state import TrainState, initial_state
from mscl_jax.models.bundle import Bundle
from mscl_jax.networks.tasks.base import Task
from mscl_jax.objectives.class_weights import class_weights


@dataclasses.dataclass(frozen=True)
class Continuation:
    """Training that starts from a whole model, and adds unlabelled texts."""

    params: PyTree
    texts: np.ndarray
    rows: Unlabelled


class Trainer:
    """Compiles no step and loads no weights until a state or a step is asked for."""

    def __init__(
        self,
        setup: Setup,
        task: Task,
        examples: Examples,
        encoder: EncoderSource,
        continuation: Continuation | None = None,
        taught: np.ndarray | None = None,
    ) -> None:
        """`taught` are a teacher's probabilities, to learn in place of the examples' labels."""
        self.setup, self.encoder, self._continuation = setup, encoder, continuation
        config, train, spec = setup.config, setup.config.train, encoder.spec
        self._examples, balance = examples, Balance(train.balance)
        has_labels = not config.data.has_no_labels
        targets = task.encode(examples.labels) if has_labels else np.zeros(len(examples), int)
        self.batches = Batches(
            examples,
            targets if taught is None else taught,
            task.domains,
            encoder.tokenizer,
            seed=config.seed,
            batch_size=train.batch_size,
            microbatches=train.accumulation_steps,
            shards=setup.shards,
            shapes=setup.batch_shapes(spec),
            augmentation=config.augment,
            balance=balance.with_domains() if setup.method.balances_domains else balance,
            unlabelled=(continuation.texts, continuation.rows) if continuation else None,
            vectors_of=encoder.vectors_of,
        )
        self.total_steps = train.max_steps or train.epochs * self.batches.steps_per_epoch
        if config.data.has_no_labels:
            self.total_steps = 0
        self.batches.plan_shapes(self.total_steps, train.chunks)
        kernel = weights = None
        if setup.chip.has_fused_attention:
            kernel = spec.fused_attention(train.dtype(setup.chip), self.batches.width)
        if train.class_weights and len(examples) and self.total_steps:
            weights = class_weights(train.class_weights, task, examples.labels)
        self.table: CompactTable | None = None
        # Augmented texts may hold any token, and a continued model's tables differ from each other.
        if train.compact_embeddings and self.batches.encoded and not continuation:
            self.table = CompactTable.of(encoder, self.batches.encoded.ids)
        trained_spec = self.table.spec if self.table else spec
        learner = make_learner(setup, task, trained_spec, self.total_steps, kernel, weights)
        self.learner: Learner = put(learner, replicated(setup.mesh))
        self._prober = put(learner.probing(train.probe_learning_rate), replicated(setup.mesh))
        self._probe_steps = learner.optimizer.first_step
        self.last_restart = max(learner.optimizer.restarts, default=0)
        self.compiled = CompiledStep(self.learner, setup.mesh)
        self._prefetch()

    def read_frozen_layers(self) -> None:
        """For every text, unless the cache has it. Without this, each step runs them."""
        if encoded := self.batches.encoded:
            layers = self.learner.compute.frozen_layers
            self._prefetch(FrozenStates.of(self.setup, self.encoder, layers, encoded))

    def _prefetch(self, states: FrozenStates | None = None) -> None:
        prepare = functools.partial(_on_devices, self.batches, states, self.table, self.setup.mesh)
        self._prefetched = Prefetcher(prepare, self.total_steps)

    def initial_state(self) -> TrainState:
        shardings = shardings_of(self.compiled.abstract_state)
        initialize = jax.jit(initial_state, out_shardings=shardings, donate_argnums=1)
        if self._continuation:
            return initialize(self.learner, None, self._continuation.params)
        model, head = self.learner.model, None
        if self.encoder.load_words:
            dense = starting_classifier(self.setup, model.task, self.encoder, self._examples)
            head = model.place_classifier(dense)
        if self.encoder.load_rest:
            head = self.encoder.load_rest(model)
        mesh, is_split = self.setup.mesh, self.setup.config.train.shard_parameters
        given = put_weights(((self.table or self.encoder).load_params(), head), mesh, is_split)
        return initialize(self.learner, *given)

    def begin(self) -> TrainState:
        """The initial state, for a run that is about to take its first step."""
        if self.setup.chip.is_accelerator:  # Its compiler times kernels, and needs it to itself.
            return self.initial_state()
        first = self._learner_at(0), self._prefetched[0]
        with self.setup.stopwatch.timing("compiling"), self.compiled.compiling(*first):
            return self.initial_state()

    def step(self, state: TrainState, step: int) -> tuple[TrainState, Metrics]:
        """Starts update number `step`, counted from 0, without waiting. Consumes `state`."""
        before = self.compiled.compiling_seconds
        stepped = self.compiled(self._learner_at(step), state, self._prefetched[step])
        self.setup.stopwatch.add("compiling", self.compiled.compiling_seconds - before)
        return stepped

    def _learner_at(self, step: int) -> Learner:
        return self._prober if step < self._probe_steps else self.learner

    def batch(self, step: int, is_widest: bool = False) -> Batch:
        """With the token ids that the state's parameters expect."""
        return _renumbered(self.batches.at(step, is_widest), self.table)

    def bundle(self, params: PyTree) -> Bundle:
        """The whole model, from the state's parameters for it. It computes as `predict` would."""
        setup, sharding = self.setup, self.learner.compute.batch_sharding
        model, params = self.learner.model.clone(encoder_spec=self.encoder.spec), folded(params)
        return Bundle(
            model.computing(dataclasses.replace(setup.prediction_compute, batch_sharding=sharding)),
            self.table.put_back(params, setup.mesh, sharding is not None) if self.table else params,
            self.encoder.tokenizer,
            vectors_of=self.encoder.vectors_of,
        )


def _renumbered(batch: Batch, table: CompactTable | None) -> Batch:
    return table.renumbered(batch) if table else batch


def _on_devices(
    batches: Batches, states: FrozenStates | None, table: CompactTable | None, mesh: Mesh, step: int
) -> Batch:
    batch = batches[step]
    if states:
        batch = batch.replace(tokens=states.added_to(batch.tokens))
    return put(_renumbered(batch, table), split_along(mesh, 1))
