"""Score a trained model on a labelled table, overall, by domain and by split."""

import argparse
import json
import logging

from mscl_jax.commands.console import print_scores
from mscl_jax.commands.model_flags import (
    add_input_flags,
    add_model_flags,
    open_model,
    read_labelled,
    warn_if_unrecorded,
)
from mscl_jax.core.errors import require
from mscl_jax.data.labels import count_names
from mscl_jax.models.evaluation import score_table


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="mscl evaluate", description=__doc__, allow_abbrev=False)
    add_model_flags(parser)
    add_input_flags(parser, ["text", "pair", "label", "domain", "split"])
    parser.add_argument("--threshold", type=float, default=0, help="also score abstaining below it")
    parser.add_argument("--json", action="store_true", help="print JSON, not a table")
    options = parser.parse_args(arguments)
    require(0 <= options.threshold <= 1, "--threshold must be from 0 to 1.")

    bundle, predictor = open_model(options)
    examples = read_labelled(options, bundle)
    _check_labels(set(count_names(examples.labels)), set(bundle.task.labels))

    warn_if_unrecorded(bundle)
    is_trained = bundle.trained_on.holds(examples.texts)
    require(
        not is_trained.all(),
        f"The model has trained on all {len(examples)} of these texts, so a score on them would "
        "flatter it. Give other labelled rows.",
    )
    scores = score_table(predictor, examples[~is_trained], options.threshold)
    scores["trained_on"] = int(is_trained.sum()) or (0 if bundle.trained_on.is_whole else None)
    if options.adapt:
        scores["saw_target_text"] = True
    if options.json:
        print(json.dumps(scores, indent=2))
    else:
        print_scores(scores)


def _check_labels(found: set[str], known: set[str]) -> None:
    unknown, listing = sorted(found - known), f"The model's labels are {sorted(known)[:20]}."
    respelt = [name for name in unknown if name.casefold() in map(str.casefold, known)]
    require(not respelt, f"The labels {respelt} differ in case from the model's. {listing}")
    require(bool(found & known), f"The model knows none of the labels {unknown[:20]}. {listing}")
    if unknown:
        warn = logging.getLogger("mscl_jax").warning
        warn("The model lacks the labels %s, so those texts count as errors.", unknown[:20])
