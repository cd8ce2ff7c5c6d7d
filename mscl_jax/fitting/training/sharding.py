"""Where the train state lives: whole on every device, or split among them (FSDP)."""

import jax
from jax.sharding import Mesh

from mscl_jax.core.devices import weight_sharding
from mscl_jax.core.types import PyTree
from mscl_jax.fitting.training.learner import Learner
from mscl_jax.fitting.training.state import TrainState, initial_state


def abstract_state(learner: Learner, mesh: Mesh) -> TrainState:
    """The state's shapes, each with its sharding."""

    def describe(tree: PyTree, is_split: bool) -> PyTree:
        def with_sharding(leaf: jax.ShapeDtypeStruct) -> jax.ShapeDtypeStruct:
            sharding = weight_sharding(mesh, leaf.shape, is_split)
            return jax.ShapeDtypeStruct(leaf.shape, leaf.dtype, sharding=sharding)

        return jax.tree.map(with_sharding, tree)

    state = describe(jax.eval_shape(initial_state, learner, None), is_split=False)
    is_split = learner.compute.batch_sharding is not None
    return state.replace(
        params=describe(state.params, is_split),
        averaged_model=describe(state.averaged_model, is_split),
        fixed=describe(state.fixed, is_split),
        average=describe(state.average, is_split),
        optimizer_state=describe(state.optimizer_state, is_split),
    )


def shardings_of(tree: PyTree) -> PyTree:
    return jax.tree.map(lambda leaf: leaf.sharding, tree)
