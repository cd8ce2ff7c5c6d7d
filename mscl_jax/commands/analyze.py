"""A-distances, t-SNE maps, confusions and likely shortcuts of finished runs."""

import argparse
import logging

from mscl_jax.commands.console import print_documents
from mscl_jax.commands.flags import parse_axes
from mscl_jax.core.devices import data_mesh
from mscl_jax.core.errors import require
from mscl_jax.core.files import write_json
from mscl_jax.core.hardware import check_gpu_libraries
from mscl_jax.core.storage import locate
from mscl_jax.models.loading import load_model
from mscl_jax.studies.analysis.domains import FORMAT_VERSION, Analysis
from mscl_jax.studies.analysis.figures import distance_table, make_figures, shortcut_tables
from mscl_jax.studies.reports.documents import write_documents
from mscl_jax.studies.reports.formats import to_markdown
from mscl_jax.studies.sweeps.records import describe, finished_runs, read_record, varying

_MOST_RUNS = 12
_logger = logging.getLogger("mscl_jax")


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="mscl analyze", description=__doc__, allow_abbrev=False)
    add = parser.add_argument
    add("--workdir", action="append", required=True, help="a run or a sweep; may be repeated")
    add("--only", action="append", default=[], metavar="FIELD=A,B", help="keep just these runs")
    add("--output", help="the folder to write (the first WORKDIR/analysis)")
    add("--data", default="", help="where the runs' data is, if it has moved")
    add("--examples", type=int, default=1000, help="from each domain (1000)")
    options = parser.parse_args(arguments)
    require(options.examples >= 4, "--examples must be 4 or more.")

    workdirs, wanted = [locate(name) for name in options.workdir], parse_axes(options.only)
    for workdir in workdirs:
        require(bool(finished_runs(workdir)), f"{workdir} holds no finished run.")
    records = {run: read_record(run) for workdir in workdirs for run in finished_runs(workdir)}
    for field, values in wanted.items():
        records = {run: r for run, r in records.items() if r.settings.get(field) in values}
    require(
        0 < len(records) <= _MOST_RUNS,
        f"That is {len(records)} runs, and from 1 to {_MOST_RUNS} fit side by side. Choose some, "
        "as in --only seed=0 --only data.target=dvd.",
    )

    check_gpu_libraries()
    mesh = data_mesh()
    fields, analyses = varying([record.settings for record in records.values()]) or ["method"], []
    for run, record in sorted(records.items(), key=lambda pair: describe(pair[1].settings, fields)):
        label = describe(record.settings, fields)
        _logger.info("Encoding the texts of %s: %s.", run, label)
        analyses.append(
            Analysis.of(label, record, load_model(run).on(mesh), options.data, options.examples)
        )

    output = locate(options.output) if options.output else workdirs[0] / "analysis"
    tables = [distance_table(analyses), *shortcut_tables(analyses)]
    write_documents(output, "analysis", tables, make_figures(analyses), is_ours=not options.output)
    print_documents(to_markdown(tables, []), output / "analysis")
    write_json(output / "analysis.json", {"runs": [vars(a) for a in analyses]}, FORMAT_VERSION)
