"""What a kind of chip can do, and whether the installed libraries can drive it."""

import dataclasses
import enum
import importlib.metadata
import logging
import os
import re
import subprocess
from typing import TYPE_CHECKING

from mscl_jax.core.errors import require

if TYPE_CHECKING:
    import jax

_logger = logging.getLogger(__name__)
_VOLTA, _TURING, _AMPERE = 7.0, 7.5, 8.0


@dataclasses.dataclass(frozen=True)
class Chip:
    platform: str  # "cpu", "gpu" or "tpu".
    capability: float = 0.0  # NVIDIA's compute capability.

    @classmethod
    def of(cls, device: "jax.Device") -> "Chip":
        capability = str(getattr(device, "compute_capability", ""))
        is_nvidia = re.fullmatch(r"\d+\.\d+", capability)
        return cls(device.platform, float(capability) if is_nvidia else 0.0)

    @property
    def is_accelerator(self) -> bool:
        return self.platform != "cpu"

    @property
    def has_fused_attention(self) -> bool:
        return self.capability >= _AMPERE

    @property
    def fastest_dtype(self) -> str:
        if self.platform == "tpu" or self.capability >= _AMPERE:
            return "bfloat16"
        return "float16" if self.capability >= _VOLTA else "float32"


class Precision(enum.StrEnum):
    AUTO = enum.auto()  # The fastest that the device has.
    FLOAT32 = enum.auto()
    BFLOAT16 = enum.auto()
    FLOAT16 = enum.auto()  # With dynamic loss scaling.
    INT8 = enum.auto()  # For an encoder that only reads, on the CPU. The rest is in float32.

    def dtype(self, chip: Chip) -> str:
        if self == Precision.INT8:
            return "float32"
        return chip.fastest_dtype if self == Precision.AUTO else str(self)


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def is_out_of_memory(error: Exception) -> bool:
    """XLA gives this no type of its own."""
    return (
        isinstance(error, MemoryError)
        or "RESOURCE_EXHAUSTED" in str(error)
        or "Out of memory" in str(error)
    )


def installed_version(package: str) -> str | None:
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:
        return None


def _query_gpus(fields: str) -> list[str]:
    query = ["nvidia-smi", f"--query-gpu={fields}", "--format=csv,noheader"]
    try:
        listing = subprocess.run(query, capture_output=True, text=True, timeout=30, check=True)
    except (OSError, subprocess.SubprocessError):
        return []
    return listing.stdout.strip().splitlines()


def visible_gpus() -> list[str]:
    """The GPUs that JAX would use, by their names in CUDA_VISIBLE_DEVICES. Starts none of them."""
    has_cuda = any(installed_version(f"jax-cuda{version}-plugin") for version in [12, 13])
    if os.environ.get("JAX_PLATFORMS") == "cpu" or not has_cuda:
        return []
    if (chosen := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        return [name.strip() for name in chosen.split(",") if name.strip() not in {"", "-1"}]
    return [str(index) for index in range(len(_query_gpus("name")))]


def _old_gpu_problem() -> str | None:
    if installed_version("jax-cuda13-plugin"):
        return "CUDA 13 dropped it, and jax-cuda13-plugin is installed"
    cudnn = installed_version("nvidia-cudnn-cu12")
    if cudnn and [int(part) for part in cudnn.split(".")[:2]] >= [9, 11]:
        return f"cuDNN 9.11 dropped it, and {cudnn} is installed"
    return None


def check_gpu_libraries() -> None:
    """Call before JAX starts its devices: before Turing, the wrong libraries fail obscurely."""
    if os.environ.get("JAX_PLATFORMS") == "cpu" or not (problem := _old_gpu_problem()):
        return
    gpus = [line.rpartition(", ")[::2] for line in _query_gpus("name,compute_cap")]
    old = [name for name, level in gpus if level[:1].isdecimal() and float(level) < _TURING]
    if old:
        message = (
            f"This machine has a {old[0]}, which JAX cannot use: {problem}. "
            'Install the project with pip install ".[v100]" in a new environment.'
        )
        require(len(old) < len(gpus), message)
        _logger.warning(message)


def warn_of_missing_accelerator() -> None:
    import jax

    if jax.default_backend() == "cpu":
        rule = "!" * 80
        _logger.warning(
            "%s\nWARNING: this config is meant for a GPU or TPU, and JAX found only a CPU.\n"
            'It may take days. Install the extra for your device: pip install ".[cuda13]",\n'
            '".[v100]" or ".[tpu]". Or pass --config.train.expects_accelerator=false.\n%s',
            rule, rule,
        )  # fmt: skip
