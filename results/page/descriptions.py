"""The table of models that come from descriptions alone."""

import json

from mscl_jax.studies.reports.cells import Cell, Table, share_cell
from results.page.studies import RECORDS

# Its card lists Amazon reviews, IMDB, Rotten Tomatoes and three corpora of emotions.
_MAY_HAVE_BEEN_SEEN = {"amazon", "fdu_mtl", "emotions"}


def alone() -> Table:
    record = json.loads((RECORDS / "benchmarks" / "descriptions_alone.json").read_text())
    rows = [
        [
            Cell(name.replace("_", " ") + " (may be seen)" * (name in _MAY_HAVE_BEEN_SEEN)),
            *(share_cell(scores[metric]) for metric in ["macro_f1", "accuracy"]),
        ]
        for name, scores in record["corpora"].items()
    ]
    return Table("", "", ["No labels (%)", "Macro-F1", "Accuracy"], rows)
