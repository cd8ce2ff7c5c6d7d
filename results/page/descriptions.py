"""The table of models that come from descriptions alone."""

import json

from mscl_jax.studies.reports.cells import Cell, Table, share_cell
from results.page.studies import CORPORA, RECORDS


def alone() -> Table:
    record = json.loads((RECORDS / "benchmarks" / "descriptions_alone.json").read_text())
    rows = [
        [Cell(CORPORA[name]), share_cell(scores["macro_f1"])]
        for name, scores in record["corpora"].items()
    ]
    return Table("", "", ["No labels", "Macro-F1 (%)"], rows)
