"""Compile a config's train step without weights, and say whether it fits a device."""

from mscl_jax.commands.flags import config_parser, parse_config
from mscl_jax.core.errors import require
from mscl_jax.data.splits import make_splits
from mscl_jax.diagnostics.planning.catalogue import GIB, KINDS, Target, find_target
from mscl_jax.diagnostics.planning.memory import Footprint, Step
from mscl_jax.diagnostics.planning.suggestions import try_savings
from mscl_jax.fitting.setup import Setup
from mscl_jax.networks.tasks.base import Task
from mscl_jax.networks.tasks.choosing import task_class, task_for
from mscl_jax.reading.loading import load_examples

_USUAL_DOMAINS = 3


def main(arguments: list[str]) -> None:
    parser = config_parser("plan", __doc__)
    parser.add_argument(
        "--device", required=True, help=f"{', '.join(KINDS)}; or several, as in v100-4 or v5e-8"
    )
    parser.add_argument("--classes", type=int, default=2, help="how many labels there are (2)")
    parser.add_argument(
        "--domains",
        type=int,
        help="how many sources; moe and cond otherwise count them in the data",
    )
    options, overrides = parser.parse_known_args(arguments)

    target = find_target(options.device)  # First, since a config file may start the devices.
    config = parse_config(options.config, overrides)
    setup = Setup.of(config, target.mesh, target.chip)
    task, train = _task(setup, options.classes, options.domains), config.train
    print(
        f"{config.method} with {config.encoder.name} on {target.mesh.size} x {target.name}, in "
        f"{train.dtype(target.chip)}: {train.accumulation_steps} x {train.batch_size} texts of "
        f"{config.encoder.max_length} tokens.\n{_source(target)}",
        flush=True,
    )
    footprint = Step(setup, task).footprint()
    print(f"As configured: {_verdict(footprint, target)}", flush=True)
    if footprint.total <= target.usable_bytes:
        return
    for changes, footprint in try_savings(setup, task, target):
        flags = [f"--config.train.{name}={str(value).lower()}" for name, value in changes.items()]
        print(f"With {' '.join(flags)}: {_verdict(footprint, target)}", flush=True)
    if footprint.total > target.usable_bytes:
        print("Nothing tried fits. Use more or larger devices, a smaller encoder or shorter texts.")


def _task(setup: Setup, classes: int, domains: int | None) -> Task:
    require(classes > 1, "--classes must be 2 or more.")
    require(domains is None or domains > 0, "--domains must be 1 or more.")
    data = setup.config.data
    if domains is None and setup.method.architecture.has_encoder_per_domain:
        return task_for(make_splits(load_examples(data), data).task, data)
    labels, sources = (tuple(map(str, range(n))) for n in [classes, domains or _USUAL_DOMAINS])
    return task_class(data.multi_label)(labels, sources)


def _source(target: Target) -> str:
    if not target.is_estimate:
        return f"Figures are the {target.compiler} compiler's, for each device."
    better = 'pip install ".[tpu]"' if target.chip.platform == "tpu" else "run this on that GPU"
    return (
        "Figures are the CPU compiler's, for each device, and only an estimate. "
        f"For the device's own compiler, {better}."
    )


def _verdict(footprint: Footprint, target: Target) -> str:
    fits = "fits" if footprint.total <= target.usable_bytes else "does not fit"
    return (
        f"{footprint.total / GIB:.2f} GiB, of which weights and Adam take "
        f"{footprint.state / GIB:.2f}. It {fits} in {target.usable_bytes / GIB:.2f} GiB."
    )
