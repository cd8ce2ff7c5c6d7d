"""The flags that give a config, and those that join several hosts."""

import argparse
import ast
from typing import Any

from absl import flags
from ml_collections import config_flags

from mscl_jax.config.loading import FIELDS, configure, shipped_configs
from mscl_jax.config.root import Config, flatten, is_of_an_objective
from mscl_jax.core import hosts
from mscl_jax.core.errors import UserError, require, unknown


def config_parser(command: str, description: str | None) -> argparse.ArgumentParser:
    """For a command that takes a config. `parse_known_args` leaves the overrides."""
    parser = argparse.ArgumentParser(
        prog=f"mscl {command}",
        description=description,
        epilog=f"Override any field with --config.FIELD=VALUE: {', '.join(FIELDS)}.",
        allow_abbrev=False,
    )
    names = ", ".join(shipped_configs())
    parser.add_argument("--config", required=True, help=f"a Python file, or one of: {names}")
    return parser


def flag_values(overrides: list[str]) -> dict[str, Any]:
    """The fields that the flags name, with their values as those fields' types."""
    named, of_objectives = [], {}
    for flag in overrides:
        prefix, _, field = flag.partition("=")[0].partition(".")
        if prefix == "--config" and is_of_an_objective(field):
            of_objectives[field] = _literal(flag.partition("=")[2])
            overrides = [other for other in overrides if other != flag]
        elif prefix in {"--config", "--noconfig"}:
            if field not in FIELDS:
                section = field.partition(".")[0] + "."
                nearby = [name for name in FIELDS if name.startswith(section)]
                raise unknown("config field", field, nearby or FIELDS)
            named.append(field)

    arguments, values = ["mscl", "--config=loaded", *overrides], flags.FlagValues()
    parsed = config_flags.DEFINE_config_dataclass(
        "config", Config(), flag_values=values, sys_argv=arguments, parse_fn=lambda _: Config()
    )
    try:
        stray = values(arguments)[1:]
    except flags.Error as error:
        raise UserError(f"{error}. See --help.") from error
    require(not stray, f"Unexpected arguments {stray}. Write overrides as --config.FIELD=VALUE.")
    settings = flatten(parsed.value.to_json())
    return {field: settings[field] for field in named} | of_objectives


def _literal(text: str) -> Any:
    """Only the config knows the type of an objective's field, and it is not loaded yet."""
    try:
        return ast.literal_eval(text.title() if text in {"true", "false"} else text)
    except (ValueError, SyntaxError):
        return text


def parse_config(name: str, overrides: list[str]) -> Config:
    """Loads a config by path or shipped name, applies the override flags and validates it."""
    config = configure(name, flag_values(overrides))
    config.validate()
    return config


def parse_axes(given: list[str]) -> dict[str, list[Any]]:
    axes = {}
    for flag in given:
        field, is_pair, texts = flag.partition("=")
        require(bool(is_pair), f"Write {flag!r} as FIELD=VALUE,VALUE.")
        axes[field] = [flag_values([f"--config.{field}={t}"])[field] for t in texts.split(",")]
    return axes


def add_host_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("several hosts, each running this same command")
    group.add_argument(
        "--distributed", action="store_true", help="find the others through Cloud TPU, Slurm or MPI"
    )
    group.add_argument("--coordinator", metavar="HOST:PORT", help="or: where process 0 listens")
    group.add_argument("--processes", type=int, help="with --coordinator: how many there are")
    group.add_argument("--process-index", type=int, help="with --coordinator: this one, from 0")
    group.add_argument(
        "--heartbeat-seconds", type=int, default=100, help="how long a silent host is waited for"
    )


def join_hosts(options: argparse.Namespace) -> None:
    explicit = [options.coordinator, options.processes, options.process_index]
    if any(value is not None for value in explicit):
        require(None not in explicit, "Give all of --coordinator, --processes and --process-index.")
        require(options.coordinator.rpartition(":")[2].isdecimal(), "--coordinator is HOST:PORT.")
        require(
            0 <= options.process_index < options.processes,
            f"--process-index must be from 0 to {options.processes - 1}.",
        )
    require(options.heartbeat_seconds > 0, "--heartbeat-seconds must be above 0.")
    hosts.join(
        options.distributed,
        options.coordinator,
        options.processes,
        options.process_index,
        options.heartbeat_seconds,
    )
