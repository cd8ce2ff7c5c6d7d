"""Enters `mscl auto` in a sweep: one race on each of its data sets, in `races/`."""

import dataclasses
import hashlib
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path

from mscl_jax.config.root import Config
from mscl_jax.data.config import DataConfig

# A race validates in its own way.
_ITS_OWN = {"validation_size", "validation_fraction", "validation_domain"}


def race_flags(configs: Iterable[Config], seconds: float) -> dict[str, list[str]]:
    """For `mscl auto`, by the name of each race's folder. Folds have no target, and get none."""
    usual, races = dataclasses.asdict(DataConfig()), {}
    for config in configs:
        if config.data.target and not config.data.folds:
            changed = [
                f"--config.data.{name}={value}"
                for name, value in dataclasses.asdict(config.data).items()
                if value != usual[name] and name not in _ITS_OWN
            ]
            flags = [f"--budget={seconds:f}s", *changed]
            races[hashlib.sha256(repr(flags).encode()).hexdigest()[:12]] = flags
    return races


def has_raced(sweep: Path, name: str, flags: list[str]) -> bool:
    """In a process of its own, since a budget counts from the start. A finished race is kept."""
    command = [sys.executable, "-m", "mscl_jax", "auto", f"--workdir={sweep / 'races' / name}"]
    return subprocess.run([*command, *flags], check=False).returncode == 0
