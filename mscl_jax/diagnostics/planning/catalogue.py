"""The devices that `plan` knows, and the best compiler at hand for each."""

import contextlib
import dataclasses
import os
import re

import jax
import numpy as np
from jax.experimental import topologies
from jax.sharding import Mesh

from mscl_jax.core.devices import data_mesh
from mscl_jax.core.errors import require, unknown
from mscl_jax.core.hardware import Chip, installed_version, visible_gpus
from mscl_jax.core.process import share_gpus

GIB = 2**30


@dataclasses.dataclass(frozen=True)
class DeviceKind:
    chip: Chip
    usable_bytes: float
    topologies: dict[int, str] = dataclasses.field(default_factory=dict)  # By number of chips.
    cores_per_chip: int = 1  # Google's name for a v4 slice counts cores.


_GPU_SHARE = 0.75  # What JAX takes of a GPU, unless XLA_PYTHON_CLIENT_MEM_FRACTION says more.
# A single chip is compiled for as the first of four.
_FLAT = {1: "2x2", 4: "2x2", 8: "2x4", 16: "4x4", 32: "4x8", 64: "8x8", 128: "8x16", 256: "16x16"}
_CUBIC = {1: "2x2x1", 4: "2x2x1", 8: "2x2x2", 16: "2x2x4", 32: "2x4x4", 64: "4x4x4"}
KINDS = {
    "v100": DeviceKind(Chip("gpu", 7.0), 16 * GIB),
    "h100": DeviceKind(Chip("gpu", 9.0), 80 * GIB),
    "v4": DeviceKind(Chip("tpu"), 30.75 * GIB, _CUBIC, cores_per_chip=2),
    "v5e": DeviceKind(Chip("tpu"), 15.75 * GIB, _FLAT),
    "v6e": DeviceKind(Chip("tpu"), 31.25 * GIB, _FLAT),
}


@dataclasses.dataclass(frozen=True)
class Target:
    name: str
    chip: Chip
    usable_bytes: float
    mesh: Mesh  # Of the devices that the compiler sees, which may be stand-ins.

    @property
    def is_estimate(self) -> bool:
        return self.mesh.devices.flat[0].platform != self.chip.platform

    @property
    def compiler(self) -> str:
        return self.mesh.devices.flat[0].platform.upper()


def find_target(description: str) -> Target:
    """`description` is a kind, or a kind and a size: v100, h100-8, v5e-16."""
    plain = description.lower().removeprefix("tpu-").replace("v5litepod", "v5e")
    name, _, size = plain.partition("-")
    if name not in KINDS:
        raise unknown("device", name, KINDS)
    kind = KINDS[name]
    require(not size or bool(re.fullmatch("[1-9][0-9]*", size)), f"Write the size as in {name}-8.")
    count = int(size) / kind.cores_per_chip if size else 1
    sizes = ", ".join(f"{name}-{chips * kind.cores_per_chip}" for chips in kind.topologies)
    require(not kind.topologies or count in kind.topologies, f"Choose from: {sizes}.")

    usable = kind.usable_bytes
    if kind.chip.platform == "gpu":
        usable *= float(os.environ.get("XLA_PYTHON_CLIENT_MEM_FRACTION", _GPU_SHARE))
    return Target(name, kind.chip, usable, _mesh(name, kind, int(count)))


def _mesh(name: str, kind: DeviceKind, count: int) -> Mesh:
    # Planning takes no TPU from a run, and libtpu must not ask a metadata server where it is.
    os.environ.setdefault("TPU_SKIP_MDS_QUERY", "1")
    os.environ.setdefault("ALLOW_MULTIPLE_LIBTPU_LOAD", "1")
    with contextlib.suppress(RuntimeError):  # Too late if this process has started its devices.
        jax.config.update("jax_num_cpu_devices", count)
        if kind.chip.platform == "tpu" or not visible_gpus():
            jax.config.update("jax_platforms", "cpu")
        else:
            share_gpus()

    if kind.topologies and installed_version("libtpu"):
        # Cloud TPU joins a chip's cores into one device.
        cores = {"chip_config_name": "megacore"} if kind.cores_per_chip > 1 else {}
        topology = topologies.get_topology_desc(f"{name}:{kind.topologies[count]}", "tpu", **cores)
        return Mesh(np.array(topology.devices[:count]), ("data",))
    if sum(name in device.device_kind.lower() for device in jax.devices()) >= count:
        return data_mesh(count)
    stand_ins = jax.devices("cpu")
    require(len(stand_ins) >= count, f"Planning for {count} devices needs a process of its own.")
    return Mesh(np.array(stand_ins[:count]), ("data",))
