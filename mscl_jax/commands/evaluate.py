"""Score a model on a table. Where it has few labels or none, estimate the accuracy."""

import argparse
import json
import logging

from mscl_jax.commands.model_flags import (
    add_input_flags,
    add_model_flags,
    at_operating_point,
    check_replaceable,
    open_input,
    open_model,
    read_input,
)
from mscl_jax.commands.runner import suggest
from mscl_jax.commands.score_console import print_assessment
from mscl_jax.core.errors import require
from mscl_jax.models.assessment import assess, pick_rows, with_labels
from mscl_jax.models.input_tables import CHANCE_COLUMN, InputRows, read_rows
from mscl_jax.models.stored import StoredModel
from mscl_jax.reading.partly_labelled import label_columns
from mscl_jax.reading.tables.table import Table, column_key
from mscl_jax.reading.tables.writing import write_table


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="mscl evaluate", description=__doc__, allow_abbrev=False)
    add = parser.add_argument
    add_model_flags(parser)
    add_input_flags(parser, ["text", "pair", "label", "domain", "split"])
    add("--threshold", type=float, default=0, help="also score abstaining below it")
    add("--json", action="store_true", help="print JSON, not a table")
    add("--labels", default="", help="a table with labels for some of the input's texts")
    add("--pick", type=int, help="write so many rows that are worth labelling to --output")
    add("--output", default="", help="a .csv, .tsv, .jsonl or .xlsx file, or - for CSV")
    add("--seed", type=int, default=0, help="for another draw of those rows")
    add("--overwrite", action="store_true", help="replace an --output that exists")
    options = parser.parse_args(arguments)
    require(0 <= options.threshold <= 1, "--threshold must be from 0 to 1.")
    require((options.pick is None) != bool(options.output), "--pick and --output go together.")
    require(options.seed >= 0, "--seed must be 0 or more.")
    if options.output:
        check_replaceable(options)

    model = at_operating_point(open_model(options.model, options.precision), options)
    with open_input(options, model) as table:
        rows = read_rows(model, table, options.label_map)
        if options.labels:
            labelled = read_input(_for_labels(options), model, options.labels).examples
            rows = InputRows(with_labels(rows.examples, labelled))
        if options.output:
            return _pick(model, table, rows, options)
    found = assess(model, rows, options.threshold, options.adapt)
    if options.json:
        print(json.dumps(found, indent=2))
    else:
        print_assessment(found, has_record=bool(model.held_out))


def _for_labels(options: argparse.Namespace) -> argparse.Namespace:
    """That table is saved apart from the input, and has labels even if the input has none."""
    column = "" if options.label_column == "none" else options.label_column
    changes = {"label_column": column, "encoding": "", "sheet": ""}
    return argparse.Namespace(**vars(options) | changes)


def _pick(model: StoredModel, table: Table, rows: InputRows, options: argparse.Namespace) -> None:
    require(CHANCE_COLUMN not in table.header, "These rows were picked. Give the whole file.")
    at, chances = pick_rows(model, rows.examples, options.pick, options.seed)
    numbers = [place.number for place in rows.examples.places[at]]
    wanted = set(numbers)
    cells = {number: cells for number, cells in table.rows() if number in wanted}
    has_column = bool(label_columns(table, model.task.labels))
    require(
        has_column or "label" not in map(column_key, table.header),
        f"{table.name} has a column named label that is not for the labels. Rename it.",
    )
    added = [] if has_column else ["label"]
    picked = (
        [*cells[number], *[""] * len(added), float(f"{chance:.6g}")]
        for number, chance in zip(numbers, chances, strict=True)
    )
    write_table(options.output, [*table.header, *added, CHANCE_COLUMN], picked, raw=False)
    if options.output != "-":
        logging.getLogger("mscl_jax").info(
            "Wrote %d rows to %s. Fill in their labels, from the top.", len(at), options.output
        )
        suggest("evaluate", model=options.model, input=options.input, labels=options.output)
