"""Find the best model for a new domain that the time allows, and forecast its score there."""

import argparse
import contextlib
import math
import time
from pathlib import Path

from mscl_jax.commands.flags import flag_values
from mscl_jax.commands.model_flags import add_input_flags
from mscl_jax.commands.race_console import RaceConsole, print_verdict
from mscl_jax.commands.runner import stopping_on_signals, suggest_predicting
from mscl_jax.config.loading import FIELDS
from mscl_jax.core.errors import require
from mscl_jax.core.hardware import check_gpu_libraries
from mscl_jax.fitting.inputs import Inputs
from mscl_jax.models.cards import METRIC_WORDS
from mscl_jax.racing.folder import REPORT
from mscl_jax.racing.request import RaceRequest, describing, parse_budget, parse_memory
from mscl_jax.racing.running import run_race
from mscl_jax.runs.described import UNCHECKED, save_described


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="mscl auto",
        description=__doc__,
        epilog="Rerun to resume, or with a larger budget to go on. The manual's page on "
        "configuration has further settings, given as --config.FIELD=VALUE.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    roles = ["text", "label", "domain", "split", "pair", "weight"]
    add_input_flags(parser, roles, "labelled texts: a table, a folder or a glob")
    add("--corpus", default="", help="or a named corpus, such as sample, amazon or pheme")
    add("--workdir", help="a folder for the model and the report (runs/auto-INPUT)")
    add("--budget", default="20m", help="the time to take, as in 90s, 20m or 1h30m (20m)")
    add("--target", default="", help="domains to hold out, and to score at the end")
    add(
        "--metric",
        choices=METRIC_WORDS,
        default="auto",
        help="the score to choose by (macro_f1, or micro_f1 with --multi-label)",
    )
    add("--positive-label", default="", help="the label that positive_f1 is about")
    add("--multi-label", action="store_true", help="a text has several labels, or none")
    add(
        "--descriptions",
        default="",
        help="a table with label and description. Without --input, the model is of these alone",
    )
    add("--candidates", default="", help="a sweep file, whose runs race in place of ours")
    add(
        "--max-prediction-ms",
        type=float,
        default=math.inf,
        help="choose no model that takes longer to answer a text",
    )
    add("--max-memory", help="the most memory to use, as in 6GB (what is free)")
    return parser


def main(arguments: list[str], started: float | None = None) -> None:
    """The budget counts from `started`, so that it covers the imports."""
    started = started or time.monotonic()
    options, overrides = _parser().parse_known_args(arguments)
    given = {f"data.{name}": value for name, value in vars(options).items() if value}
    settings = {field: value for field, value in given.items() if field in FIELDS}
    settings |= {"data.path": options.input or ""} | flag_values(overrides)
    settings |= describing(options.descriptions)
    budget = parse_budget(options.budget)
    limits = options.max_prediction_ms, parse_memory(options.max_memory)
    request = RaceRequest.of(settings, budget, options.metric, options.candidates, *limits)
    config = request.config
    rows = config.data.path or config.data.corpus
    require(bool(rows or config.entailment.descriptions), "Give your labelled texts as --input.")
    stem = Path(rows or options.descriptions).name.partition(".")[0].strip("*?") or "data"
    require("://" not in (options.workdir or ""), "--workdir must be a local folder.")
    workdir = Path(options.workdir or f"runs/auto-{stem}").expanduser()

    if not rows:
        save_described(config, workdir)
        print(f"{UNCHECKED}\nThe model is in {workdir / 'model'}")
        suggest_predicting(workdir)
        return
    check_gpu_libraries()
    with (
        stopping_on_signals("Stopped."),
        contextlib.closing(RaceConsole()) as console,
    ):
        results = run_race(request, workdir, Inputs(), console, started)
    print_verdict(results)
    print(f"The model is in {workdir / 'model'}\nThe report is {workdir / REPORT}")
    suggest_predicting(workdir)
