"""How hard each objective pulls on the encoders' output, beside cross-entropy."""

import functools
import itertools
import math
from collections.abc import Iterator

import jax
import numpy as np
import optax

from mscl_jax.core.devices import put, split_along
from mscl_jax.core.types import Batch, Metrics, PyTree
from mscl_jax.encoders.compute import Compute
from mscl_jax.fitting.training.forward import forward
from mscl_jax.fitting.training.learner import Learner
from mscl_jax.fitting.training.state import TrainState
from mscl_jax.fitting.training.trainer import Trainer
from mscl_jax.objectives.risk import Risk

_MEASURED_TEXTS = 64  # Late in training, one small batch may hold no text that is got wrong.


def gradient_ratios(trainer: Trainer, state: TrainState, step: int) -> dict[str, float]:
    """Each weighted objective's gradient norm over cross-entropy's, on the batches due next."""
    if len(trainer.learner.objectives) == 1:
        return {}
    # In float32, since a weak objective's gradient would round to zero in float16.
    usual = trainer.learner.compute
    compute = Compute(batch_sharding=usual.batch_sharding, low_rank=usual.low_rank)
    learner = trainer.learner.replace(model=trainer.learner.model.computing(compute))
    count = math.ceil(_MEASURED_TEXTS / trainer.setup.config.train.batch_size)
    measured = [
        _squared_norms(learner, state, put(batch, split_along(trainer.setup.mesh, 0)))
        for batch in itertools.islice(_upcoming(trainer, step), count)
    ]
    norms = jax.tree.map(lambda *squares: math.sqrt(sum(squares)), *jax.device_get(measured))
    reference = norms.pop(Risk.name)
    return {f"{name}/gradient_ratio": norm / reference for name, norm in norms.items() if reference}


def _upcoming(trainer: Trainer, first_step: int) -> Iterator[Batch]:
    """Microbatches, all padded to the largest shape, so that one program measures them."""
    for step in itertools.count(first_step):
        update = trainer.batch(step, is_widest=True)
        for index in range(len(update.mask)):
            yield jax.tree.map(functools.partial(np.take, indices=index, axis=0), update)


@jax.jit
def _squared_norms(learner: Learner, state: TrainState, batch: Batch) -> Metrics:
    params = state.params | {"model": state.whole(state.params["model"])}
    progress = state.step / learner.total_steps
    key = jax.random.fold_in(learner.dropout_key, state.step)

    def losses(offsets: PyTree) -> Metrics:
        outputs, weighted = forward(learner, params["model"], batch, key, offsets), {}
        for objective in learner.objectives:
            name = objective.name
            loss, _, _ = objective(
                params["objectives"][name], state.objective_states[name], outputs, batch, progress
            )
            # Cross-entropy is the yardstick even for a method that only logs it.
            weighted[name] = loss if name == Risk.name else objective.weight * loss
        return weighted

    record_offsets = functools.partial(learner.model.apply, mutable="perturbations")
    _, shapes = jax.eval_shape(
        record_offsets, {"params": params["model"]}, batch.tokens, batch.domains
    )
    gradients = jax.jacrev(losses)(optax.tree.zeros_like(shapes["perturbations"]))
    return {name: optax.tree.norm(gradient, squared=True) for name, gradient in gradients.items()}
