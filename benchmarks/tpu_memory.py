"""Memory for each chip and traffic between chips, from the real TPU compiler. Needs no TPU.

Install the `tpu` extra, and run it with no network: unshare -rn python -m benchmarks.tpu_memory
"""

import argparse
import json
import math
import re
import tempfile
from importlib.metadata import version
from pathlib import Path
from typing import Any

from mscl_jax.commands.flags import parse_config
from mscl_jax.core.devices import program_bytes
from mscl_jax.diagnostics.planning.catalogue import GIB, find_target
from mscl_jax.diagnostics.planning.memory import Step
from mscl_jax.diagnostics.selfchecks.stand_ins import write_shape
from mscl_jax.fitting.setup import Setup
from mscl_jax.networks.tasks.single_label import SingleLabel

_WHOLE_BATCH = {"batch_size": 16, "accumulation_steps": 1}
_CACHED = {"batch_size": 256, "chunk_size": 16, "rematerialize": True}
# Device, config, encoder, and changes to config.train.
CASES: dict[str, tuple[str, str, str | None, dict[str, Any]]] = {
    "roberta_large": ("v5e-8", "cd", "roberta-large", {}),
    "xlm_r_large": ("v6e-16", "cl", "xlm-roberta-large", _WHOLE_BATCH),
    "byte_cnn": ("v5e-8", "langid", None, {}),
    "roberta_large_batch_256": ("v5e", "cd", "roberta-large", _CACHED),
    "xlm_r_large_batch_16": ("v5e", "cl", "xlm-roberta-large", _WHOLE_BATCH),
    "roberta_large_sharded": (
        "v5e-8",
        "cd",
        "roberta-large",
        {"shard_parameters": True, "rematerialize": True},
    ),
}
_TASKS = {"langid": (97, 5)}  # Classes and sources, as in Li et al.; others have 2 and 3.


def moved_shapes(program: str) -> list[str]:
    """The results of every collective that moves arrays rather than summing them."""
    moves = re.findall(r" = (.*?) (?:all-gather|all-to-all|collective-permute)[-a-z]*\(", program)
    shapes = {shape for result in moves for shape in re.findall(r"\w+\[[\d,]+\]", result)}
    return sorted(shapes, key=lambda shape: (-elements(shape), shape))


def elements(shape: str) -> int:
    return math.prod(map(int, shape[shape.index("[") + 1 : -1].split(",")))


def measure(name: str, scratch: Path) -> dict[str, Any]:
    device, config_name, encoder, changes = CASES[name]
    target = find_target(device)
    if target.is_estimate:
        raise SystemExit('The TPU compiler is missing: pip install ".[tpu]"')
    flags = [f"--config.train.{field}={value}" for field, value in changes.items()]
    shape = [f"--config.encoder.name={write_shape(scratch / encoder, encoder)}"] if encoder else []
    config = parse_config(config_name, flags + shape)
    task = SingleLabel(*(tuple(map(str, range(n))) for n in _TASKS.get(config_name, (2, 3))))

    step = Step(Setup.of(config, target.mesh, target.chip), task)
    compiled = step.compile()
    moved = moved_shapes(compiled.as_text() or "")
    if not config.train.shard_parameters and encoder:
        z = (config.train.batch_size + config.scl.memory_size) * config.model.projection_size
        if any(elements(shape) > z for shape in moved):
            raise SystemExit(f"{name} moves more than z and the queue between chips: {moved}")
    return {
        "device": device,
        "config": config_name,
        "encoder": encoder or config.encoder.name,
        "overrides": flags,
        "gibibytes": round(program_bytes(compiled) / GIB, 2),
        "state_gibibytes": round(step.state_bytes / GIB, 2),
        "moved": moved,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--output", type=Path)
    options = parser.parse_args()

    record: dict[str, Any] = {}
    with tempfile.TemporaryDirectory() as scratch:
        for name in options.cases:
            record[name] = measure(name, Path(scratch))
            print(name, json.dumps(record[name]), flush=True)
    if options.output:
        versions = {name: version(name) for name in ["jax", "libtpu"]}
        options.output.write_text(json.dumps({"versions": versions, **record}, indent=2) + "\n")


if __name__ == "__main__":
    main()
