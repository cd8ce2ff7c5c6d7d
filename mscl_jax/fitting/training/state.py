"""What each step changes."""

import jax
import jax.numpy as jnp
import optax
from flax import struct

from mscl_jax.core.types import PyTree
from mscl_jax.fitting.training.freezing import overlay
from mscl_jax.fitting.training.learner import Learner
from mscl_jax.fitting.training.loss_scale import LossScale
from mscl_jax.ops.average import Average


class TrainState(struct.PyTreeNode):
    step: jax.Array  # Updates made so far.
    params: PyTree  # {"model": ..., "objectives": {name: ...}}
    optimizer_state: optax.OptState
    objective_states: dict[str, PyTree]  # The memory queue lives here.
    averaged_model: PyTree  # A moving average of params["model"], if an objective asks for one.
    loss_scale: LossScale  # Used in float16 alone, and always there, so a run can change device.
    average: Average | None = None  # Of params["model"], if that is what the run will deliver.
    fixed: PyTree = None  # The model's parameters that do not learn, and are in none of those.

    def whole(self, model_params: PyTree) -> PyTree:
        return overlay(model_params, self.fixed)

    @property
    def final_params(self) -> PyTree:
        return self.whole(self.params["model"] if self.average is None else self.average.mean)


def initial_state(
    learner: Learner, encoder_params: PyTree, model_params: PyTree = None
) -> TrainState:
    """Under `jax.jit`, random weights that the given ones replace are never computed."""
    model = learner.model
    model_key, objectives_key = jax.random.split(learner.init_key)
    outputs, variables = model.init_with_output(
        {"params": model_key}, model.encoder_spec.placeholder(), jnp.zeros(1, jnp.int32)
    )
    model_params = overlay(variables["params"], model_params)
    if encoder_params is not None:
        model_params = overlay(model_params, model.place_encoder_params(encoder_params))
    model_params, fixed = learner.freezing.split(model, model_params)

    shapes = jax.eval_shape(lambda: outputs)
    objective_params, objective_states = {}, {}
    for index, objective in enumerate(learner.objectives):
        key = jax.random.fold_in(objectives_key, index)
        name = objective.name
        objective_params[name], objective_states[name] = objective.init(key, model.task, shapes)

    params = {"model": model_params, "objectives": objective_params}
    step, optimizer_state = jnp.zeros((), jnp.int32), learner.transformation(params).init(params)
    averaged = model_params if learner.momentum else None
    average = None if learner.average_decay is None else Average(model_params, jnp.zeros(()))
    return TrainState(
        step,
        params,
        optimizer_state,
        objective_states,
        averaged,
        LossScale.initial(),
        average,
        fixed,
    )
