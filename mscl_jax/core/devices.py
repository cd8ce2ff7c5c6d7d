"""The data-parallel mesh, and arrays on it."""

import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from mscl_jax.core.types import Array, PyTree


def data_mesh(device_count: int | None = None) -> Mesh:
    """One axis over the first `device_count` devices of all hosts, by default every one."""
    return Mesh(np.array(jax.devices()[:device_count]), ("data",))


def replicated(mesh: Mesh) -> NamedSharding:
    return NamedSharding(mesh, PartitionSpec())


def split_along(mesh: Mesh, axis: int) -> NamedSharding:
    return NamedSharding(mesh, PartitionSpec(*[None] * axis, "data"))


def put(tree: PyTree, sharding: NamedSharding, may_alias: bool | None = None) -> PyTree:
    """Every host holds the same `tree`, and feeds its own devices their share of it."""
    if sharding.is_fully_addressable:
        return jax.device_put(tree, sharding, may_alias=may_alias)

    def put_share(values: np.ndarray) -> jax.Array:
        return jax.make_array_from_callback(values.shape, sharding, lambda share: values[share])

    return jax.tree.map(lambda leaf: put_share(np.asarray(leaf)), tree)


def weight_sharding(mesh: Mesh, shape: tuple[int, ...], is_split: bool) -> NamedSharding:
    """A matrix is split along its longer side, if the devices divide either."""
    # Earlier axes count copies of an encoder, which are taken one at a time. Vectors are tiny.
    last_two = [len(shape) - 2, len(shape) - 1] if is_split and len(shape) > 1 else []
    axes = [axis for axis in last_two if shape[axis] % mesh.size == 0]
    return split_along(mesh, max(axes, key=shape.__getitem__)) if axes else replicated(mesh)


def put_weights(weights: PyTree, mesh: Mesh, is_split: bool) -> PyTree:
    """One array at a time. If the caller keeps no reference, the host frees each as it goes."""
    arrays, structure = jax.tree.flatten(weights)
    del weights
    for at in range(len(arrays)):
        arrays[at] = put(arrays[at], weight_sharding(mesh, arrays[at].shape, is_split))
    return jax.tree.unflatten(structure, arrays)


def is_too_large_to_copy(weights: PyTree, mesh: Mesh) -> bool:
    """Whether a whole copy would leave a device of the mesh too little room to compute."""
    room = (mesh.local_devices[0].memory_stats() or {}).get("bytes_limit", math.inf)
    return mesh.size > 1 and tree_bytes(weights) > room / 2


def to_host(tree: PyTree) -> PyTree:
    """Whole NumPy arrays, however they are sharded. Every host must call it."""

    def gather(leaf: jax.Array) -> Array:
        if jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key):
            return leaf.copy()  # NumPy has no such type.
        if isinstance(leaf, np.ndarray) or leaf.is_fully_addressable or leaf.is_fully_replicated:
            return np.asarray(leaf)
        return multihost_utils.process_allgather(leaf, tiled=True)

    return jax.tree.map(gather, tree)


def tree_bytes(tree: PyTree) -> int:
    return sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(tree))


def of_each_array(measure: Callable[[Any], Any], tree: PyTree) -> list[Any]:
    """`measure` takes a NumPy or a JAX array to a scalar.

    On one CPU NumPy does it, and is done before XLA would have compiled it.
    """
    arrays = [
        jax.random.key_data(leaf)
        if jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)
        else leaf
        for leaf in jax.tree.leaves(tree)
    ]
    if all([device.platform for device in array.devices()] == ["cpu"] for array in arrays):
        return [measure(np.asarray(array)).item() for array in arrays]
    return _measured(measure, arrays).tolist()


@functools.partial(jax.jit, static_argnums=0)
def _measured(measure: Callable[[Any], Any], arrays: list[jax.Array]) -> jax.Array:
    return jax.numpy.stack([measure(array) for array in arrays])


def program_bytes(compiled: jax.stages.Compiled) -> int:
    """What a compiled program holds on each device while it runs, by its compiler's account."""
    sizes = compiled.memory_analysis()
    if sizes is None:
        return 0
    fresh_outputs = sizes.output_size_in_bytes - sizes.alias_size_in_bytes
    working = sizes.temp_size_in_bytes + sizes.generated_code_size_in_bytes
    return sizes.argument_size_in_bytes + fresh_outputs + working
