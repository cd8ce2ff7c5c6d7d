"""Checks a sweep's data before any run starts."""

import dataclasses

from mscl_jax.config import Config
from mscl_jax.errors import require
from mscl_jax.experiments import folder
from mscl_jax.experiments.grid import Run
from mscl_jax.methods import resolve_method
from mscl_jax.prepared_data import PreparedData
from mscl_jax.storage import Place
from mscl_jax.training import run_folder
from mscl_jax.training.fingerprint import Fingerprint
from mscl_jax.training.inputs import SharedInputs


def fingerprints(runs: list[Run]) -> list[Fingerprint]:
    """Loads each run's data, once for all the runs that share it."""
    known: dict[str, Fingerprint] = {}
    inputs = SharedInputs()
    for run in runs:
        if (key := _data_key(run.config)) not in known:
            known[key] = PreparedData.load(run.config, inputs).fingerprint
    return [known[_data_key(run.config)] for run in runs]


def _data_key(config: Config) -> str:
    sections = map(dataclasses.astuple, [config.data, config.adapt])
    files = config.encoder.name, config.cnn.word_vectors
    return repr([*sections, files, resolve_method(config).adaptation])


def check_unchanged(sweep: Place, runs: list[Run]) -> None:
    """Refuses to skip, resume or add to runs whose inputs have changed since they began."""
    begun = [run for run in runs if run_folder.has_begun(folder.run_folder(sweep, run.name))]
    changes = [
        run_folder.differences(folder.run_folder(sweep, run.name), run.config, fingerprint)
        for run, fingerprint in zip(begun, fingerprints(begun), strict=True)
    ]
    causes = dict.fromkeys(cause for causes in changes for cause in causes)
    require(
        not causes,
        f"{sum(map(bool, changes))} runs in {sweep} are out of date: {'; '.join(causes)}. "
        "Undo that to go on, or use another --workdir.",
    )
