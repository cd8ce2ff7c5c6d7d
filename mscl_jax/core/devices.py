"""The data-parallel mesh, and arrays on it."""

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


def to_host(tree: PyTree) -> PyTree:
    """Whole NumPy arrays, however they are sharded. Every host must call it."""

    def gather(leaf: jax.Array) -> Array:
        if jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key):
            return leaf.copy()  # NumPy has no such type.
        if isinstance(leaf, np.ndarray) or leaf.is_fully_addressable or leaf.is_fully_replicated:
            return np.asarray(leaf)
        return multihost_utils.process_allgather(leaf, tiled=True)

    return jax.tree.map(gather, tree)


def program_bytes(compiled: jax.stages.Compiled) -> int:
    """What a compiled program holds on each device while it runs, by its compiler's account."""
    sizes = compiled.memory_analysis()
    if sizes is None:
        return 0
    fresh_outputs = sizes.output_size_in_bytes - sizes.alias_size_in_bytes
    working = sizes.temp_size_in_bytes + sizes.generated_code_size_in_bytes
    return sizes.argument_size_in_bytes + fresh_outputs + working
