"""From a sweep file to the list of runs."""

import dataclasses
import itertools
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from mscl_jax.config.loading import configure, find_file, read_config_file
from mscl_jax.config.methods import Method, resolve_method
from mscl_jax.config.root import Config, flatten
from mscl_jax.core.errors import UserError, require
from mscl_jax.core.files import run_file
from mscl_jax.core.storage import Location
from mscl_jax.data.protocols import choose_domains
from mscl_jax.fitting.fitters import checked_method
from mscl_jax.fitting.inputs import SharedInputs
from mscl_jax.runs.naming import config_hash
from mscl_jax.studies.sweeps.folder import run_names
from mscl_jax.studies.sweeps.records import settings_of

Axes = dict[str, list[Any]]


@dataclasses.dataclass(frozen=True)
class Run:
    name: str
    config: Config
    method: Method


@dataclasses.dataclass(frozen=True)
class SweepRequest:
    """A sweep as the user asks for it. Workers expand it again, so no config is pickled."""

    file: str
    replaced: Axes  # Values in place of the file's.
    wanted: Axes  # Only runs with one of these values are kept.

    def expand(self, sweep: Location | None = None) -> list[Run]:
        """Every run once, in the order of the file, each validated, and named as in `sweep`."""
        path = find_file(self.file, "sweep", "sweeps")
        runs: dict[str, Run] = {}
        inputs = SharedInputs()
        for grid in _read_grids(path):
            for config, method in _configs(grid, self.replaced, path, inputs):
                settings = settings_of(config.to_json())
                if all(settings.get(field) in values for field, values in self.wanted.items()):
                    _add(runs, config, method)
        require(bool(runs), f"{path} has no run that --only allows.")
        if sweep is None:
            return list(runs.values())
        named = run_names(sweep).assign([run.config for run in runs.values()])
        return [Run(name, config, resolve_method(config)) for name, config in named]


def _read_grids(path: Path) -> list[dict[str, Any]]:
    grids = run_file(path, "get_sweep")
    grids = [grids] if isinstance(grids, dict) else grids
    require(
        isinstance(grids, list) and all(isinstance(g, dict) and "config" in g for g in grids),
        f"{path} must define get_sweep(), returning a dict or a list of dicts. Each names a "
        '"config", and maps fields to a value or a list of values.',
    )
    return grids


def _configs(
    grid: dict[str, Any], replaced: Axes, path: Path, inputs: SharedInputs
) -> Iterator[tuple[Config, Method]]:
    axes = {k: list(v) if isinstance(v, list | tuple | range) else [v] for k, v in grid.items()}
    axes = {"train.gradient_ratios": [True]} | axes | replaced  # A report has a table of them.
    for field, values in axes.items():
        require(bool(values), f"{path} gives no values for {field}.")

    draws = _draws(axes, path)
    for base in axes.pop("config"):
        if not isinstance(base, Config):
            beside = path.parent / str(base)
            base = read_config_file(str(beside if beside.is_file() else base))
        for combination, drawn in itertools.product(itertools.product(*axes.values()), draws):
            changes = dict(zip(axes, combination, strict=True)) | drawn
            # A grid that gives the objectives may also set their fields.
            config = configure(
                base, dict(sorted(changes.items(), key=lambda c: c[0] != "objectives"))
            )
            try:
                method = checked_method(config)
            except UserError as error:
                raise UserError(f"{path}, in the run with {changes}: {error}") from error
            for targeted in _each_target(config, inputs):
                yield from ((each, method) for each in _each_source_left_out(targeted, inputs))


def _draws(axes: Axes, path: Path) -> list[dict[str, Any]]:
    """Takes the distributions out of `axes`. More draws or fields change no earlier value."""
    (count, *_), (seed, *_) = axes.pop("draws", [0]), axes.pop("draw_seed", [0])
    ranges = {field: axes.pop(field)[0] for field in list(axes) if hasattr(axes[field][0], "rvs")}
    require(
        not ranges or (isinstance(count, int) and count > 0),
        f'{path} gives a distribution for {", ".join(ranges)}. Add "draws": N to that grid.',
    )

    def drawn(field: str, number: int) -> Any:
        rng = np.random.default_rng([seed, number, zlib.crc32(field.encode())])
        value = np.asarray(ranges[field].rvs(random_state=rng)).item()
        return float(f"{value:.3g}") if isinstance(value, float) else value  # For short labels.

    return [{field: drawn(field, n) for field in ranges} for n in range(count if ranges else 1)]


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


def _add(runs: dict[str, Run], config: Config, method: Method) -> None:
    name = config_hash(config)
    ours = flatten(config.to_json())
    theirs = flatten(runs.setdefault(name, Run(name, config, method)).config.to_json())
    differing = [field for field in ours if ours[field] != theirs[field]]
    require(not differing, f"Two runs differ only in {differing}, which changes no result.")
