"""What a bug report needs to say of a machine."""

import os
import platform
import re
from pathlib import Path
from typing import Any

import jax

from mscl_jax.core.hardware import installed_version

_LIBRARIES = ["mscl_jax", "jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "transformers"]
_LIBRARIES += ["libtpu", "jax-cuda12-plugin", "jax-cuda13-plugin", "torch"]
_LIBRARIES += ["nvidia-cudnn-cu12", "nvidia-cudnn-cu13"]


def describe() -> dict[str, Any]:
    cpuinfo, device = Path("/proc/cpuinfo"), jax.devices()[0]
    names = re.findall(r"model name\s+: (.*)", cpuinfo.read_text() if cpuinfo.exists() else "")
    versions = {name: found for name in _LIBRARIES if (found := installed_version(name))}
    return {
        "devices": f"{jax.device_count()} x {device.device_kind}",
        "backend": " ".join(device.client.platform_version.split()),
        "processor": f"{os.cpu_count()} x {names[0] if names else platform.machine()}",
        "system": platform.platform(),
        "versions": {"python": platform.python_version(), **versions},
    }
