"""Turn a sweep, or any folder of runs, into tables and figures."""

import argparse
import json

from mscl_jax.commands.console import print_documents
from mscl_jax.core.storage import locate
from mscl_jax.studies.reports.documents import write_documents
from mscl_jax.studies.reports.figures import make_figures
from mscl_jax.studies.reports.formats import to_markdown
from mscl_jax.studies.reports.overview import overview_tables
from mscl_jax.studies.reports.run_table import to_run_table
from mscl_jax.studies.reports.study import METRIC_NAMES, Study
from mscl_jax.studies.reports.tables import make_tables
from mscl_jax.studies.sweeps.records import PACKED, finished_runs, packed, read_records


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="mscl report", description=__doc__, allow_abbrev=False)
    parser.add_argument("--workdir", required=True, help="a sweep, a run, or a folder of either")
    parser.add_argument("--output", help="the folder to write (WORKDIR/report)")
    parser.add_argument(
        "--metric", choices=METRIC_NAMES, help="accuracy, or F1 if the data names a positive label"
    )
    parser.add_argument(
        "--test-split", action="store_true", help="score targets on their test rows, not on all"
    )
    parser.add_argument(
        "--selection",
        choices=["left_out", "source"],
        default="left_out",
        help="what chooses settings: runs that left a source out, if any, or source validation",
    )
    options = parser.parse_args(arguments)

    workdir = locate(options.workdir)
    records, uses_left_out = read_records(workdir), options.selection == "left_out"
    # A race has none of a run's settings, so beside runs it is only in the overview.
    of_runs, of_races = (
        Study.each(
            [r for r in records if r.is_race == kind],
            options.metric,
            options.test_split,
            uses_left_out,
        )
        for kind in [False, True]
    )
    studies, tables = of_runs or of_races, overview_tables(of_runs + of_races, options.metric)
    tables += [table for study in studies for table in make_tables(study)]
    prefixes = [f"{at + 1}_" if len(studies) > 1 else "" for at in range(len(studies))]
    pictures = [p for pair in zip(studies, prefixes, strict=True) for p in make_figures(*pair)]
    output = locate(options.output) if options.output else workdir / "report"
    files = {"runs.csv": to_run_table(records)}
    if (
        lines := [f"{json.dumps(packed(run))}\n" for run in finished_runs(workdir)]
    ) and not options.output:
        files[PACKED] = "".join(lines)
    write_documents(output, "report", tables, pictures, not options.output, files)
    print_documents(to_markdown([t for t in tables if t.is_printed], []), output / "report")
