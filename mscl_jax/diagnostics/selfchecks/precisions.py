"""Every method's losses and gradients in each precision, against exact float32."""

import dataclasses
import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import numpy as np
import optax

from mscl_jax.config.loading import configure
from mscl_jax.config.methods import Method, presets, resolve_method
from mscl_jax.config.root import Config
from mscl_jax.core.types import Batch, PyTree, Unlabelled
from mscl_jax.diagnostics.selfchecks.findings import Context, Finding, relative_error
from mscl_jax.diagnostics.selfchecks.stand_ins import StandIns, first_device, make_config
from mscl_jax.encoders.base import is_checkpoint
from mscl_jax.encoders.compute import Compute
from mscl_jax.fitting.setup import Setup
from mscl_jax.fitting.training.learner import Learner
from mscl_jax.fitting.training.state import TrainState
from mscl_jax.fitting.training.step import microbatch_loss
from mscl_jax.fitting.training.trainer import Trainer
from mscl_jax.networks.architectures import Single
from mscl_jax.objectives import unlabelled
from mscl_jax.objectives.base import Objective

# An accelerator's usual float32 rounds the inputs of products as bfloat16 does, or more finely.
_LIMITS = {"float32": 0.1, "bfloat16": 0.1, "float16": 0.02}
_CNN_FACTOR = 3  # Rounding can change which window a filter keeps.
_LOSS_SCALE, _BATCH_SIZE, _FEATURES = 256.0, 24, 8
_STAGE_OBJECTIVES = (
    unlabelled.SoftLabelRisk(),
    unlabelled.PseudoLabelCentre(),
    unlabelled.FeatureDistillation(size=_FEATURES),
    unlabelled.PoolAdversary(),
)


@dataclasses.dataclass(frozen=True)
class _Group:
    """One program holds all the objectives of an architecture; a method is a set of weights."""

    trainer: Trainer
    methods: dict[str, dict[str, Objective]]

    @classmethod
    def of(cls, context: Context, encoder: str, names: list[str]) -> "_Group":
        settings = {"train.batch_size": _BATCH_SIZE, "scl.memory_size": _BATCH_SIZE}
        config = make_config(context.scratch, encoder, settings | {"encoder.max_length": 32})
        methods = {name: _objectives(config, name) for name in names}
        joined = {name: o for objectives in methods.values() for name, o in objectives.items()}
        architecture = presets(config)[names[0]].architecture
        method = Method(architecture, tuple(joined.values()), balances_domains=True)
        setup = Setup(config, method, first_device(), context.chip)
        return cls(StandIns(2 * _BATCH_SIZE).trainer(setup), methods)


def check(context: Context) -> Iterator[Finding]:
    by_architecture: dict[Any, list[str]] = {}
    for name, method in presets(Config()).items():
        by_architecture.setdefault(method.architecture, []).append(name)
    wanted = [("tiny", by_architecture[Single])]
    if context.is_full:
        wanted = [("two-layers", names) for names in by_architecture.values()]
    # On a CPU the byte-CNN looks its responses up, in float32 whatever the precision.
    wanted += [("byte_cnn", ["cond_d"]), ("byte_cnn", ["gen_dg"])] * context.chip.is_accelerator
    groups = [_Group.of(context, encoder, names) for encoder, names in wanted]
    # Compiling takes nearly all of the time, and lets other threads run.
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for findings in pool.map(_check_group, groups):
            yield from findings


def _objectives(config: Config, name: str) -> dict[str, Objective]:
    method = resolve_method(configure(config, {"method": name}))
    return {o.name: o for o in method.objectives + _STAGE_OBJECTIVES * bool(method.adaptation)}


def _check_group(group: _Group) -> list[Finding]:
    trainer, methods, names = group.trainer, group.methods, list(group.methods)
    is_cnn = not is_checkpoint(trainer.setup.config.encoder)
    batch = _partly_unlabelled(jax.tree.map(lambda stacked: stacked[0], trainer.batch(0)))
    empty = trainer.initial_state()

    def evaluate(dtype: str, name: str, state: TrainState) -> PyTree:
        method, learner = methods[name], trainer.learner
        weighted = tuple(
            o.replace(weight=np.float32(method[o.name].weight if o.name in method else 0))
            for o in learner.objectives
        )
        learner = learner.replace(
            objectives=weighted, model=learner.model.computing(Compute(dtype))
        )
        return _losses_and_gradient(learner, state, batch)

    with jax.default_matmul_precision("highest"):
        filled = empty.replace(objective_states=evaluate("float32", names[0], empty)[2])
        states = {name: empty if name == "scl" else filled for name in names}
        expected = {name: evaluate("float32", name, states[name]) for name in names}

    findings = []
    for dtype, limit in _LIMITS.items():
        for name in names if trainer.setup.chip.is_accelerator or dtype != "float32" else []:
            (losses, gradient, _), exact = evaluate(dtype, name, states[name]), expected[name]
            per_step = np.array(
                [[each[f"loss/{o}"] for o in methods[name]] for each in [losses, exact[0]]]
            )
            errors = {
                "loss_error": float(
                    np.linalg.norm(per_step[0] - per_step[1]) / np.linalg.norm(per_step[1])
                ),
                "gradient_error": float(relative_error(gradient, exact[1])),
            }
            label = f"{name}{' with the byte-CNN' * is_cnn}, {dtype}"
            findings.append(Finding.of_errors(label, errors, limit * _CNN_FACTOR**is_cnn))
    return findings


def _partly_unlabelled(batch: Batch) -> Batch:
    rng, is_unlabelled = np.random.default_rng(0), np.arange(_BATCH_SIZE) >= _BATCH_SIZE - 6
    rows = Unlabelled(
        is_unlabelled,
        np.zeros(_BATCH_SIZE, np.int32),
        np.eye(2, dtype=np.float32)[batch.labels],
        rng.standard_normal((_BATCH_SIZE, _FEATURES), np.float32),
    )
    return dataclasses.replace(batch, mask=~is_unlabelled, unlabelled=rows)


@jax.jit
def _losses_and_gradient(learner: Learner, state: TrainState, batch: Batch) -> PyTree:
    def scaled(params: PyTree) -> tuple[jax.Array, PyTree]:
        finished = jax.numpy.ones(())  # Every warm-up is over.
        loss, rest = microbatch_loss(
            params, state.objective_states, learner, batch, learner.dropout_key, finished
        )
        return _LOSS_SCALE * loss, rest

    gradient, (states, losses) = jax.grad(scaled, has_aux=True)(state.params)
    return losses, optax.tree.scale(1 / _LOSS_SCALE, gradient), states
