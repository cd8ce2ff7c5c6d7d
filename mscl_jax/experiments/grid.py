"""From a sweep file and its flags to the list of runs."""

import copy
import dataclasses
import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mscl_jax.config import Config, flatten
from mscl_jax.config_flags import call_in_file, find_file, flag_values, read_config_file, set_field
from mscl_jax.data.protocols import choose_domains
from mscl_jax.errors import UserError, require
from mscl_jax.experiments.folder import run_folder
from mscl_jax.methods import resolve_method
from mscl_jax.storage import Place
from mscl_jax.training.inputs import SharedInputs
from mscl_jax.training.run_folder import config_hash

Axes = dict[str, list[Any]]


@dataclasses.dataclass(frozen=True)
class Run:
    name: str
    config: Config


@dataclasses.dataclass(frozen=True)
class Request:
    """A sweep as the command line gives it. Workers expand it again, so no config is pickled."""

    file: str
    overrides: list[str]  # --config.FIELD=VALUE
    axes: list[str]  # FIELD=A,B
    only: list[str]  # FIELD=A,B

    def expand(self, sweep: Place | None = None) -> list[Run]:
        """Every run once, in the order of the file, each validated, and named as in `sweep`."""
        path = find_file(self.file, "sweep", "sweeps")
        fixed = {field: [value] for field, value in flag_values(self.overrides).items()}
        replaced, wanted = parse_axes(self.axes) | fixed, parse_axes(self.only)

        runs: dict[str, Run] = {}
        inputs = SharedInputs()
        for grid in _read_grids(path):
            for config in _configs(grid, replaced, path, inputs):
                settings = flatten(config.to_json())
                if all(settings[field] in values for field, values in wanted.items()):
                    _add(runs, config, sweep)
        require(bool(runs), f"{path} has no run that --only allows.")
        return list(runs.values())


def parse_axes(flags: list[str]) -> Axes:
    axes = {}
    for flag in flags:
        field, is_pair, texts = flag.partition("=")
        require(bool(is_pair), f"Write {flag!r} as FIELD=VALUE,VALUE.")
        axes[field] = [flag_values([f"--config.{field}={t}"])[field] for t in texts.split(",")]
    return axes


def _read_grids(path: Path) -> list[dict[str, Any]]:
    grids = call_in_file(path, "get_sweep")
    grids = [grids] if isinstance(grids, dict) else grids
    require(
        isinstance(grids, list) and all(isinstance(g, dict) and "config" in g for g in grids),
        f"{path} must define get_sweep(), returning a dict or a list of dicts. Each names a "
        '"config", and maps fields to a value or a list of values.',
    )
    return grids


def _configs(
    grid: dict[str, Any], replaced: Axes, path: Path, inputs: SharedInputs
) -> Iterator[Config]:
    axes = {k: list(v) if isinstance(v, list | tuple | range) else [v] for k, v in grid.items()}
    axes |= replaced
    for field, values in axes.items():
        require(bool(values), f"{path} gives no values for {field}.")

    for base in axes.pop("config"):
        if not isinstance(base, Config):
            beside = path.parent / str(base)
            base = read_config_file(str(beside if beside.is_file() else base))
        for combination in itertools.product(*axes.values()):
            config, changes = copy.deepcopy(base), dict(zip(axes, combination, strict=True))
            for field, value in changes.items():
                set_field(config, field, value)
            try:
                config.validate()
                resolve_method(config)
            except UserError as error:
                raise UserError(f"{path}, in the run with {changes}: {error}") from error
            for targeted in _each_target(config, inputs):
                yield from _each_source_left_out(targeted, inputs)


def _each_target(config: Config, inputs: SharedInputs) -> list[Config]:
    """The target `*` stands for every domain of the data in turn."""
    if config.data.target != "*":
        return [config]
    domains = sorted(set(inputs.examples(config).domains))
    require(len(domains) > 1, f"Holding out each domain needs two or more, not just {domains}.")
    return [_with_data(config, target=domain) for domain in domains]


def _each_source_left_out(config: Config, inputs: SharedInputs) -> list[Config]:
    """The validation domain `*` stands for the run on all sources, and one without each."""
    if config.data.validation_domain != "*":
        return [config]
    sources, _ = choose_domains(set(inputs.examples(config).domains), config.data)
    require(len(sources) > 1, f"Leaving out each source needs two or more, not just {sources}.")
    return [_with_data(config, validation_domain=name) for name in ["", *sources]]


def _with_data(config: Config, **changes: Any) -> Config:
    return dataclasses.replace(config, data=dataclasses.replace(config.data, **changes))


def _add(runs: dict[str, Run], config: Config, sweep: Place | None) -> None:
    name = config_hash(config, lambda name: sweep is not None and run_folder(sweep, name).exists())
    ours = flatten(config.to_json())
    theirs = flatten(runs.setdefault(name, Run(name, config)).config.to_json())
    differing = [field for field in ours if ours[field] != theirs[field]]
    require(not differing, f"Two runs differ only in {differing}, which changes no result.")
