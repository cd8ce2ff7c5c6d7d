"""Runs a sweep's runs in long-lived processes, so that a crash costs one run and not the rest."""

import collections
import contextlib
import dataclasses
import multiprocessing
import os
import signal
import threading
import traceback
from collections.abc import Callable, Generator
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess

from mscl_jax.config.methods import adapts
from mscl_jax.config.root import Config
from mscl_jax.core.errors import RunError, Stopped, UserError
from mscl_jax.core.files import write_json
from mscl_jax.core.hardware import is_out_of_memory
from mscl_jax.core.process import bound_compiled_programs
from mscl_jax.core.storage import Location
from mscl_jax.data.splits import make_splits
from mscl_jax.encoders.base import reads_characters
from mscl_jax.fitting.inputs import SharedInputs
from mscl_jax.fitting.setup import Observer
from mscl_jax.runs import run_folder
from mscl_jax.runs.running import run
from mscl_jax.studies.sweeps import folder
from mscl_jax.studies.sweeps.baselines import score_baselines
from mscl_jax.studies.sweeps.grid import SweepRequest


@dataclasses.dataclass
class _Worker:
    process: BaseProcess
    gpus: str | None
    run_name: str = ""


def execute(
    work: Callable[[Connection, str | None], None], names: list[str], gpu_groups: list[str]
) -> Generator[tuple[str, str | None], None, None]:
    """Yields each run's name as it ends, with its error if it failed.

    `work` is a process's entry point, which calls `attach_worker` and then `serve`.
    """
    context, waiting = multiprocessing.get_context("spawn"), collections.deque(names)
    workers: dict[Connection, _Worker] = {}
    slots: list[str | None] = [*gpu_groups] or [None]

    def start(gpus: str | None) -> Connection:
        ours, theirs = context.Pipe()
        workers[ours] = _Worker(context.Process(target=work, args=(theirs, gpus)), gpus)
        workers[ours].process.start()
        theirs.close()
        return ours

    def assign(pipe: Connection) -> None:
        workers[pipe].run_name = waiting.popleft()
        with contextlib.suppress(OSError):  # A dead worker shows when its answer is read.
            pipe.send(workers[pipe].run_name)

    def dismiss(pipe: Connection) -> None:
        pipe.close()
        workers[pipe].process.join()
        del workers[pipe]

    try:
        for gpus in slots[: len(names)]:
            assign(start(gpus))
        while workers:
            ready = wait(list(workers))
            for pipe in [pipe for pipe in workers if pipe in ready]:
                worker = workers[pipe]
                try:
                    error = pipe.recv()
                    if error and waiting:  # After a CUDA error, every later run would fail too.
                        dismiss(pipe)
                except (EOFError, OSError):
                    dismiss(pipe)
                    error = _explain_exit(worker.process.exitcode or 0)
                yield worker.run_name, error
                if waiting:
                    assign(pipe if pipe in workers else start(worker.gpus))
                elif pipe in workers:
                    dismiss(pipe)
    finally:
        for worker in workers.values():
            worker.process.terminate()  # In training, this saves first.
        for pipe in list(workers):
            dismiss(pipe)


def _explain_exit(status: int) -> str:
    if abs(status) % 128 in {signal.SIGINT, signal.SIGTERM}:
        raise Stopped(abs(status) % 128, "A worker was told to stop.")
    cause = ", as when memory runs out" if status == -signal.SIGKILL else ""
    return f"Its process died with status {status}{cause}."


def attach_worker(gpus: str | None) -> None:
    """Gives this process its GPUs, before anything starts them, and ties it to the sweep's."""
    if gpus is not None:
        os.environ["CUDA_VISIBLE_DEVICES"] = gpus
    threading.Thread(target=_die_with_parent, daemon=True).start()


def serve(pipe: Connection, request: SweepRequest, sweep: Location, observer: Observer) -> None:
    configs, inputs = {run.name: run.config for run in request.expand(sweep)}, SharedInputs()
    with contextlib.suppress(EOFError, BrokenPipeError):
        while name := pipe.recv():
            if name not in configs:
                pipe.send("The sweep's file now gives other runs. Seed anything random in it.")
                continue
            pipe.send(_attempt(configs[name], folder.run_folder(sweep, name), inputs, observer))
            bound_compiled_programs()


def _die_with_parent() -> None:
    """An orphan would keep its run's folder locked against the sweep's rerun."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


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
