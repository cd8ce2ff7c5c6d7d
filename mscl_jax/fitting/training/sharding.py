"""Where the train state lives: whole on every device, or split among them (FSDP)."""

import jax
from jax.sharding import Mesh, NamedSharding

from mscl_jax.core.devices import replicated, split_along
from mscl_jax.core.types import PyTree
from mscl_jax.fitting.training.learner import Learner
from mscl_jax.fitting.training.state import TrainState, initial_state


def _split_matrix(mesh: Mesh, shape: tuple[int, ...]) -> NamedSharding:
    # Earlier axes count copies of an encoder, which are taken one at a time. Vectors are tiny.
    last_two = [len(shape) - 2, len(shape) - 1] if len(shape) > 1 else []
    axes = [axis for axis in last_two if shape[axis] % mesh.size == 0]
    return split_along(mesh, max(axes, key=shape.__getitem__)) if axes else replicated(mesh)


def abstract_state(learner: Learner, mesh: Mesh) -> TrainState:
    """The state's shapes, each with its sharding."""

    def describe(tree: PyTree, is_split: bool) -> PyTree:
        def with_sharding(leaf: jax.ShapeDtypeStruct) -> jax.ShapeDtypeStruct:
            sharding = _split_matrix(mesh, leaf.shape) if is_split else replicated(mesh)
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
