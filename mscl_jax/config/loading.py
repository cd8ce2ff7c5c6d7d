"""Config files, shipped or the user's own, and changes to a config by a field's dotted name."""

import ast
import copy
import functools
from pathlib import Path
from typing import Any

from mscl_jax.config.root import Config, flatten, is_of_an_objective, objective_fields
from mscl_jax.core.errors import UserError, require, unknown
from mscl_jax.core.files import run_file

FIELDS = [name for name in flatten(Config().to_json()) if name != "objectives"]


def shipped_configs(subfolder: str = "") -> dict[str, Path]:
    # A wheel holds them inside the package, and a checkout beside it.
    package = Path(__file__).parents[1]
    folder = package / "configs" if (package / "configs").is_dir() else package.parent / "configs"
    paths = folder.glob(f"{subfolder}/*/*.py" if subfolder else "*.py")
    return dict(sorted((path.stem, path) for path in paths))


def find_file(name: str, kind: str, subfolder: str = "") -> Path:
    shipped = shipped_configs(subfolder)
    # An installed package takes the paths that a checkout has, such as configs/cd.py.
    is_ours = Path(name).is_relative_to(Path("configs", subfolder)) and name.endswith(".py")
    path = Path(name) if Path(name).is_file() else shipped.get(Path(name).stem if is_ours else name)
    if path is None:
        raise unknown(f"{kind} file or name", name, shipped)
    return path


def read_config_file(name: str) -> Config:
    config = run_file(path := find_file(name, "config"), "get_config")
    if not isinstance(config, Config):
        raise UserError(f"{path} must define get_config(), returning a mscl_jax.Config.")
    nodes = ast.walk(ast.parse(path.read_bytes()))
    config.given |= {node.attr for node in nodes if isinstance(node, ast.Attribute)}
    return config


def set_field(config: Config, field: str, value: Any) -> None:
    value = value.item() if hasattr(value, "item") else value  # A grid may hold NumPy's numbers.
    if is_of_an_objective(field):
        return _set_in_objective(config, field, value)
    if field != "objectives" and field not in FIELDS:
        raise unknown("config field", field, FIELDS)
    *sections, name = field.split(".")
    section = functools.reduce(getattr, sections, config)
    # 1 and 1.0 are the same run, and must compile to the same step.
    is_whole_float = type(value) is int and isinstance(getattr(section, name), float)
    setattr(section, name, float(value) if is_whole_float else value)
    config.given |= {name}


def _set_in_objective(config: Config, field: str, value: Any) -> None:
    known = objective_fields(config.to_json()["objectives"])
    if field not in known:
        raise unknown("field of an objective", field, known)
    kind, (owner, _, name) = type(known[field]), field.partition(".")[2].rpartition(".")
    value = float(value) if kind is float and type(value) is int else value
    require(
        isinstance(value, kind) or kind not in {bool, int, float, str},
        f"{field} must be {kind.__name__}: {value!r}.",
    )
    config.objectives = tuple(
        objective.replace(**{name: value}) if objective.name == owner else objective
        for objective in config.objectives
    )


def configure(config: Config | str, settings: dict[str, Any]) -> Config:
    """A copy of the config, with the settings."""
    config = copy.deepcopy(config) if isinstance(config, Config) else read_config_file(config)
    for field, value in settings.items():
        set_field(config, field, value)
    return config
