"""Does a sweep's runs one after another, sharing their data and their compiled steps."""

import dataclasses
import platform
import traceback

from mscl_jax.config.methods import adapts
from mscl_jax.config.root import Config
from mscl_jax.core.errors import RunError, Stopped, UserError, require
from mscl_jax.core.files import write_json
from mscl_jax.core.hardware import is_out_of_memory
from mscl_jax.core.process import bound_compiled_programs
from mscl_jax.core.storage import Location, locate
from mscl_jax.data.splits import make_splits
from mscl_jax.encoders.base import reads_characters
from mscl_jax.fitting.inputs import SharedInputs
from mscl_jax.fitting.setup import Observer
from mscl_jax.runs import run_folder
from mscl_jax.runs.running import run
from mscl_jax.studies.sweeps import folder, status
from mscl_jax.studies.sweeps.baselines import score_baselines
from mscl_jax.studies.sweeps.grid import SweepRequest

Ending = tuple[str, str | None]  # A run's name, and its error if it failed.


class Worker:
    def __init__(self, request: SweepRequest, workdir: str, observer: Observer) -> None:
        self._sweep, self._observer, self._inputs = locate(workdir), observer, SharedInputs()
        require(
            (self._sweep / folder.MANIFEST).exists(),
            f"{platform.node()} does not see {workdir}. Give a --workdir on a shared file system, "
            "or at a gs:// address.",
        )
        self._configs = {run.name: run.config for run in request.expand(self._sweep)}

    def attempt(self, name: str) -> str | None:
        if name not in self._configs:
            return "The sweep's file now gives other runs. Seed anything random in it."
        bound_compiled_programs()
        with status.running(self._sweep, name):
            place = folder.run_folder(self._sweep, name)
            return _attempt(self._configs[name], place, self._inputs, self._observer)


def _attempt(
    config: Config, place: Location, inputs: SharedInputs, observer: Observer
) -> str | None:
    try:
        is_adapting = adapts(config.method)
        _, rules = run_folder.as_begun(config, run_folder.begun_record(place))
        key = dataclasses.astuple(config.data), reads_characters(config.encoder), is_adapting, rules
        splits = make_splits(inputs.examples(config), config.data, is_adapting, rules.split_version)
        scores = inputs.reuse("baselines", key, lambda: score_baselines(splits.unseen(), config))
        write_json(
            place / folder.BASELINES,
            {"baselines": scores, "is_hashed": True},
            folder.FORMAT_VERSION,
        )
        folder.mark_untidy(place)
        run(config, place, inputs, observer)
    except Stopped:
        raise
    except (UserError, RunError) as error:
        return str(error)
    except Exception as error:
        remedy = "\nmscl plan finds settings that fit." if is_out_of_memory(error) else ""
        return f"{type(error).__name__}: {error}{remedy}\n\n{traceback.format_exc()}"
    return None
