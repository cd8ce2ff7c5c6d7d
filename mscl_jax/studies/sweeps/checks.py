"""Checks a sweep's data before any run starts."""

from typing import Any

from mscl_jax.core.errors import require
from mscl_jax.core.storage import Location
from mscl_jax.fitting.inputs import SharedInputs
from mscl_jax.runs import run_folder
from mscl_jax.runs.fingerprint import Fingerprint
from mscl_jax.runs.prepared_data import PreparedData
from mscl_jax.studies.sweeps import folder
from mscl_jax.studies.sweeps.grid import Run


def fingerprints(runs: list[Run], records: list[dict[str, Any] | None]) -> list[Fingerprint]:
    """Loads each run's data, once for all the runs that share it. A begun run has a record."""
    known: dict[tuple[str, int], Fingerprint] = {}
    inputs, found = SharedInputs(), []
    for run, record in zip(runs, records, strict=True):
        config, rules = run_folder.as_begun(run.config, record)
        if (key := (_data_key(run), rules.split_version)) not in known:
            known[key] = PreparedData.load(config, run.method, inputs, key[1]).fingerprint
        found.append(known[key])
    return found


def _data_key(run: Run) -> str:
    files = run.config.encoder.name, run.config.cnn.word_vectors, run.config.train.init_from
    return repr(
        [run.config.data, run.config.adapt, run.config.distil, files, run.method.adaptation]
    )


def check_unchanged(sweep: Location, runs: list[Run]) -> None:
    """Refuses to skip, resume or add to runs whose inputs have changed since they began."""
    begun = [run for run in runs if run_folder.has_begun(folder.run_folder(sweep, run.name))]
    places = [folder.run_folder(sweep, run.name) for run in begun]
    found = fingerprints(begun, list(map(run_folder.begun_record, places)))
    changes = [
        run_folder.differences(place, run.config, fingerprint)
        for run, place, fingerprint in zip(begun, places, found, strict=True)
    ]
    causes = dict.fromkeys(cause for causes in changes for cause in causes)
    require(
        not causes,
        f"{sum(map(bool, changes))} runs in {sweep} are out of date: {'; '.join(causes)}. "
        "Undo that to go on, or use another --workdir.",
    )
