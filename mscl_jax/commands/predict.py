"""Add a prediction and its confidence to every row of a table."""

import argparse
import logging
import os
from pathlib import Path

from mscl_jax.commands.model_flags import (
    add_input_flags,
    add_model_flags,
    open_model,
    table_options,
)
from mscl_jax.core.errors import require
from mscl_jax.core.files import unwinding_on_signals
from mscl_jax.models.prediction_sets import cut_for
from mscl_jax.models.streaming import Predictions, is_predictions_header
from mscl_jax.reading.tables.reading import open_table
from mscl_jax.reading.tables.writing import check_output, write_table, written_header

_logger = logging.getLogger("mscl_jax")


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="mscl predict", description=__doc__, allow_abbrev=False)
    add = parser.add_argument
    add_model_flags(parser)
    add_input_flags(parser, ["text", "pair"])
    add("--lines", action="store_true", help="the input is one text on each line, with no header")
    add("--output", required=True, help="a .csv, .tsv, .jsonl or .xlsx file, or - for CSV")
    add("--threshold", type=float, default=0, help="below this confidence, predict nothing")
    add("--probabilities", action="store_true", help="add a column for each class")
    add("--embeddings", action="store_true", help="add each text's vector")
    add("--coverage", type=float, help="with 0.9, list labels that hold the truth 9 times in 10")
    add("--explain", action="store_true", help="add the words that speak for each answer")
    add("--prefix", default="", help="for the added columns, if the input has their names")
    add("--raw", action="store_true", help="put no apostrophe before a cell such as =1+1")
    add("--overwrite", action="store_true", help="replace an output that holds no predictions")
    options = parser.parse_args(arguments)

    require(0 <= options.threshold <= 1, "--threshold must be from 0 to 1.")
    check_output(options.output)
    require(
        not _is_input(options.output, options.input), "--output is the input. Give another name."
    )
    require(
        options.overwrite or _is_replaceable(options.output, options.prefix),
        f"{options.output} exists, and is not just a file of earlier predictions. Give another "
        "--output, or --overwrite to replace it.",
    )
    bundle, predictor = open_model(options)
    cut = None if options.coverage is None else cut_for(bundle.set_cuts, options.coverage)
    if cut is not None and not bundle.evidence.is_calibrated_on_unseen:
        _logger.warning(
            "These sets were not fitted on left-out domains, so on a new one they may miss more "
            "often. mscl auto fits them there."
        )
    with (
        unwinding_on_signals(),
        open_table(options.input, table_options(options, bundle), options.lines) as table,
    ):
        _ = table.pair_columns  # A missing column is refused even in a table with no rows.
        if not table.has_header and table.options.positions("text"):
            _logger.warning(
                "%s is read without a header, so its first row is classified too. If that row is "
                "a header, give the column's name in place of its position.",
                table.name,
            )
        added = Predictions(
            bundle,
            predictor,
            table,
            options.threshold,
            options.probabilities,
            options.embeddings,
            cut,
            options.explain,
        )
        write_table(options.output, added.header(options.prefix), added.rows(), options.raw)
        table.damage.report()
    if options.output != "-":
        _logger.info("Wrote the predictions for %d rows to %s", added.count, options.output)


def _is_replaceable(output: str, prefix: str) -> bool:
    path = Path(output).expanduser()
    if output == "-" or not path.exists() or not path.stat().st_size:
        return True
    return is_predictions_header(written_header(path), prefix)


def _is_input(output: str, source: str) -> bool:
    try:
        read = os.fstat(0) if source == "-" else Path(source).expanduser().stat()
        return os.path.samestat(read, Path(output).expanduser().stat())
    except OSError:
        return False
