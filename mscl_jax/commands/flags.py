"""The flags that several commands share."""

import argparse
import dataclasses
from typing import Any

from absl import flags
from ml_collections import config_flags

from mscl_jax.config.loading import FIELDS, configure, shipped_configs
from mscl_jax.config.root import Config, flatten
from mscl_jax.data.examples import Examples
from mscl_jax.data.labelled import ONLY_DOMAIN, labelled_examples
from mscl_jax.data.tables.reading import open_table
from mscl_jax.data.tables.table import TableOptions
from mscl_jax.errors import UserError, require, unknown
from mscl_jax.inference.label_shift import Adapting
from mscl_jax.inference.loading import load_model
from mscl_jax.inference.predictor import Predictor
from mscl_jax.inference.stored import StoredModel
from mscl_jax.runtime import hosts
from mscl_jax.runtime.devices import data_mesh
from mscl_jax.runtime.hardware import Precision, check_gpu_libraries
from mscl_jax.runtime.storage import locate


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
    named = []
    for flag in overrides:
        prefix, _, field = flag.partition("=")[0].partition(".")
        if prefix in {"--config", "--noconfig"}:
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
    return {field: settings[field] for field in named}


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


def add_input_flags(
    parser: argparse.ArgumentParser, roles: list[str], optional_use: str = ""
) -> None:
    words = optional_use or "a table, or - for standard input"
    parser.add_argument("--input", required=not optional_use, help=words)
    if "label" in roles:
        parser.add_argument("--label-map", default="", help="OLD:NEW,... as in data.label_map")
        parser.add_argument("--label-separator", default="", help="as in data.label_separator")
        parser.set_defaults(split_column="none")
    for role in roles:
        parser.add_argument(f"--{role}-column", default="", help="its name, or its position from 0")
    parser.add_argument("--encoding", default="", help="if it is not found rightly")
    parser.add_argument("--sheet", default="", help="of a workbook with texts in several")
    parser.add_argument("--skip-damaged-lines", action="store_true", help="and list them")


def add_model_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--model", required=True, help="a run's model/ folder, local or gs://")
    parser.add_argument(
        "--precision",
        choices=list(map(str, Precision)),
        default="auto",
        help="auto is the fastest that the device has",
    )
    parser.add_argument(
        "--adapt", action="store_true", help="first adjust the model to the input's own texts"
    )


def open_model(options: argparse.Namespace) -> tuple[StoredModel, Predictor]:
    """The model that `add_model_flags` names, and how it is to predict."""
    check_gpu_libraries()
    model = load_model(locate(options.model)).on(data_mesh(), Precision(options.precision))
    return model, Adapting.of(model, model.profile) if options.adapt else model


def read_labelled(options: argparse.Namespace, model: StoredModel) -> Examples:
    require(options.label_column != "none", "This needs labels. Name their --label-column.")
    with open_table(options.input, table_options(options, model)) as table:
        examples = labelled_examples(
            [(table, ONLY_DOMAIN, "")],
            is_case_sensitive=True,
            label_map=options.label_map,
            known_labels=model.task.labels,
        )
    require(len(examples) > 0, f"{table.name} has no rows.")
    return examples


def table_options(options: argparse.Namespace, bundle: StoredModel) -> TableOptions:
    """For the input of that model. A pair's columns are by default those that it trained on."""
    names = [field.name for field in dataclasses.fields(TableOptions)]
    given = TableOptions(**{name: getattr(options, name) for name in names if name in options})
    given.multi_label = bundle.task.is_multi_label
    require(
        bool(bundle.pair_columns) or not given.pair_column,
        "This model reads single texts. Leave out --pair-column.",
    )
    if bundle.pair_columns and not given.pair_column:
        given.text_column = given.text_column or bundle.pair_columns[0]
        given.pair_column = bundle.pair_columns[1]
    return given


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
