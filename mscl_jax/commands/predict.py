"""Add a prediction and its confidence to every row of a table."""

import argparse
import logging

from mscl_jax.commands.model_flags import (
    add_input_flags,
    add_model_flags,
    at_operating_point,
    check_replaceable,
    open_input,
    open_model,
)
from mscl_jax.core.errors import require
from mscl_jax.core.files import unwinding_on_signals
from mscl_jax.models.label_shift import Adapting
from mscl_jax.models.prediction_sets import cut_for
from mscl_jax.models.streaming import Predictions
from mscl_jax.reading.tables.writing import write_table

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
    add("--novelty", action="store_true", help="add how unlike every training text each row is")
    add("--prefix", default="", help="for the added columns, if the input has their names")
    add("--raw", action="store_true", help="put no apostrophe before a cell such as =1+1")
    add("--overwrite", action="store_true", help="replace an output that holds no predictions")
    options = parser.parse_args(arguments)

    require(0 <= options.threshold <= 1, "--threshold must be from 0 to 1.")
    check_replaceable(options, options.prefix)
    bundle = at_operating_point(open_model(options.model, options.precision), options)
    predictor = Adapting.of(bundle) if options.adapt else bundle
    novelty = bundle.novelty_gauge() if options.novelty else None
    cut = None if options.coverage is None else cut_for(bundle.set_cuts, options.coverage)
    if cut is not None and not bundle.evidence.is_calibrated_on_unseen:
        _logger.warning(
            "These sets were not fitted on left-out domains, so on a new one they may miss more "
            "often. mscl auto fits them there."
        )
    with (
        unwinding_on_signals(),
        open_input(options, bundle, as_lines=options.lines) as table,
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
            novelty,
        )
        write_table(options.output, added.header(options.prefix), added.rows(), options.raw)
        table.damage.report()
    if options.output != "-":
        _logger.info("Wrote the predictions for %d rows to %s", added.count, options.output)
