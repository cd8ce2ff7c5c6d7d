"""Checks a sweep's data before any run starts."""

import dataclasses

from mscl_jax.config.loading import configure
from mscl_jax.errors import require
from mscl_jax.pipeline.inputs import SharedInputs
from mscl_jax.pipeline.prepared_data import PreparedData
from mscl_jax.runs import run_folder
from mscl_jax.runs.fingerprint import Fingerprint
from mscl_jax.runtime.storage import Location
from mscl_jax.sweeps import folder
from mscl_jax.sweeps.grid import Run


def fingerprints(runs: list[Run]) -> list[Fingerprint]:
    """Loads each run's data, once for all the runs that share it."""
    known: dict[str, Fingerprint] = {}
    inputs = SharedInputs()
    for run in runs:
        if _data_key(run) not in known:
            known[_data_key(run)] = PreparedData.load(run.config, run.method, inputs).fingerprint
    return [known[_data_key(run)] for run in runs]


def _data_key(run: Run) -> str:
    files = run.config.encoder.name, run.config.cnn.word_vectors, run.config.train.init_from
    return repr(
        [run.config.data, run.config.adapt, run.config.distil, files, run.method.adaptation]
    )


def check_unchanged(sweep: Location, runs: list[Run]) -> None:
    """Refuses to skip, resume or add to runs whose inputs have changed since they began."""
    begun = [run for run in runs if run_folder.has_begun(folder.run_folder(sweep, run.name))]
    places = [folder.run_folder(sweep, run.name) for run in begun]
    as_begun = [
        dataclasses.replace(run, config=configure(run.config, run_folder.fixed_at_start(place)))
        for run, place in zip(begun, places, strict=True)
    ]
    changes = [
        run_folder.differences(place, run.config, fingerprint)
        for run, place, fingerprint in zip(begun, places, fingerprints(as_begun), strict=True)
    ]
    causes = dict.fromkeys(cause for causes in changes for cause in causes)
    require(
        not causes,
        f"{sum(map(bool, changes))} runs in {sweep} are out of date: {'; '.join(causes)}. "
        "Undo that to go on, or use another --workdir.",
    )
