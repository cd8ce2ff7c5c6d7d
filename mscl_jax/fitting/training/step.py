"""The train step: one pure function, for every method and any number of devices."""

import functools

import jax
import jax.numpy as jnp
import optax

from mscl_jax.core.types import Batch, Metrics, PyTree
from mscl_jax.fitting.training.forward import forward
from mscl_jax.fitting.training.learner import Learner
from mscl_jax.fitting.training.state import TrainState


def microbatch_loss(
    params: PyTree,
    states: PyTree,
    learner: Learner,
    batch: Batch,
    key: jax.Array,
    progress: jax.Array,
    averaged_model: PyTree = None,
) -> tuple[jax.Array, tuple[PyTree, Metrics]]:
    """The weighted sum of the objectives, with their next states and their metrics."""
    outputs = forward(learner, params["model"], batch, key)
    if averaged_model is not None:
        averaged = forward(learner, averaged_model, batch, key)
        outputs = outputs.replace(averaged_features=averaged.features)
    total, next_states = jnp.zeros(()), {}
    metrics: Metrics = {}
    for objective in learner.objectives:
        name = objective.name
        loss, next_states[name], extras = objective(
            params["objectives"][name], states[name], outputs, batch, progress
        )
        total += objective.weight * loss
        metrics |= {f"loss/{name}": loss} | {f"{name}/{k}": v for k, v in extras.items()}
    return total, (next_states, {"loss": total, **metrics})


def train_step(learner: Learner, state: TrainState, batches: Batch) -> tuple[TrainState, Metrics]:
    """One update, from microbatches stacked along the leading axis of `batches`."""
    # The last update of an epoch can be short, so microbatches count by their real rows.
    shares = batches.is_real.sum(axis=1) / batches.is_real.sum()
    keys = jax.random.split(jax.random.fold_in(learner.dropout_key, state.step), len(shares))
    progress = state.step / learner.total_steps
    is_scaled = learner.compute.dtype == "float16"
    scale = state.loss_scale.scale if is_scaled else 1.0
    averaged = None if state.averaged_model is None else state.whole(state.averaged_model)

    def accumulate(carry: PyTree, inputs: PyTree) -> tuple[PyTree, Metrics]:
        (summed, states), (batch, key, share) = carry, inputs

        def loss(params: PyTree) -> tuple[jax.Array, tuple[PyTree, Metrics]]:
            whole = params | {"model": state.whole(params["model"])}
            value, extras = microbatch_loss(whole, states, learner, batch, key, progress, averaged)
            return scale * share * value, extras

        gradients, (next_states, metrics) = jax.grad(loss, has_aux=True)(state.params)
        return (optax.tree.add(summed, gradients), next_states), metrics

    start = optax.tree.zeros_like(state.params), state.objective_states
    (gradients, objective_states), metrics = jax.lax.scan(
        accumulate, start, (batches, keys, shares)
    )
    gradients = optax.tree.scale(1 / scale, gradients)
    updated = _descend(learner, state, gradients).replace(objective_states=objective_states)

    metrics = {name: (values * shares).sum() for name, values in metrics.items()}
    metrics["gradient_norm"] = optax.tree.norm(gradients)
    if is_scaled:
        updated, metrics = _skip_on_overflow(state, updated, metrics)
    return updated.replace(step=state.step + 1), metrics


def _descend(learner: Learner, state: TrainState, gradients: PyTree) -> TrainState:
    """Moves the weights, and the averages that follow them."""
    updates, optimizer_state = learner.transformation(gradients).update(
        gradients, state.optimizer_state, state.params, step=state.step
    )
    params = optax.apply_updates(state.params, updates)
    averaged, average = state.averaged_model, state.average
    if averaged is not None:
        averaged = optax.incremental_update(params["model"], averaged, 1 - learner.momentum)
    if average is not None and learner.average_decay is not None:
        average = average.including(params["model"], learner.average_decay)
    return state.replace(
        params=params, optimizer_state=optimizer_state, averaged_model=averaged, average=average
    )


def _skip_on_overflow(
    state: TrainState, updated: TrainState, metrics: Metrics
) -> tuple[TrainState, Metrics]:
    is_finite = jnp.isfinite(metrics["gradient_norm"] + metrics["loss"])
    kept = jax.tree.map(functools.partial(jnp.where, is_finite), updated, state)
    loss_scale = state.loss_scale.after(is_finite)
    report = {"loss_scale": state.loss_scale.scale, "overflows": loss_scale.overflows}
    return kept.replace(loss_scale=loss_scale), metrics | report
