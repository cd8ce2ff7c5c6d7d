"""`runs.csv`: a row for each run and target, for a researcher's own analysis."""

import csv
import io
from collections.abc import Iterator
from typing import Any

from mscl_jax.fitting.stopwatch import PARTS
from mscl_jax.networks.tasks.base import metric_of
from mscl_jax.reading.tables.writing import escape_formula
from mscl_jax.studies.reports.costs import peak_mebibytes, typical
from mscl_jax.studies.sweeps.records import RunRecord

_SCORES = ["n", "accuracy", "macro_f1", "micro_f1", "positive_f1", "loss", "calibration_error"]


def to_run_table(records: list[RunRecord]) -> str:
    rows = [row for record in records if record.results for row in _rows(record)]
    writer = csv.DictWriter(buffer := io.StringIO(), list(rows[0]) if rows else ["run"])
    writer.writeheader()
    for row in rows:
        writer.writerow({k: escape_formula(v) if isinstance(v, str) else v for k, v in row.items()})
    return buffer.getvalue()


def _rows(record: RunRecord) -> Iterator[dict[str, Any]]:
    """A run with neither targets nor test rows has one, with its validation alone."""
    results = record.finished
    common = {f"validation/{name}": metric_of(results["validation"], name) for name in _SCORES}
    common |= {
        "selected_step": results.get("selected_step"),
        "seconds": record.seconds.get("total"),
    }
    common |= {f"seconds/{part}": record.seconds.get(part) for part in PARTS if part != "total"}
    common["examples_per_second"] = typical([record], "examples_per_second")
    common["mebibytes"] = peak_mebibytes([record])
    scored: dict[str, Any] = results["targets"] or results["source_test"] or {"": None}
    for target, scores in scored.items():
        found = {name: scores and metric_of(scores, name) for name in _SCORES}
        yield {"run": record.name, "target": target} | found | common | record.settings
