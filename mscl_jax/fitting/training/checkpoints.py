"""Orbax checkpoints: the latest, the one before it, and what each of those had selected."""

import contextlib
import copy
import dataclasses
import logging
import os
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import jax
import optax

from mscl_jax.core import hosts
from mscl_jax.core.devices import of_each_array, to_host
from mscl_jax.core.errors import DamagedCheckpoint, RunError, require
from mscl_jax.core.storage import Location, is_remote
from mscl_jax.core.types import Array, PyTree
from mscl_jax.fitting.training.sharding import shardings_of
from mscl_jax.fitting.training.state import TrainState
from mscl_jax.models.evaluation import OverallScores

if TYPE_CHECKING:  # It is slow to import, and a short run needs it only at its end.
    from orbax.checkpoint import v1 as ocp

FORMAT_VERSION = 3
_logger = logging.getLogger(__name__)


@dataclasses.dataclass
class Progress:
    """The host's side of a run, saved with each checkpoint."""

    selected_step: int = 0
    selected_scores: OverallScores | None = None
    unlogged: list[dict[str, float]] = dataclasses.field(default_factory=list)  # One for each step.
    losses: list[float] = dataclasses.field(default_factory=list)  # Of validations, for SWAD.


@dataclasses.dataclass
class _Keep:
    """Orbax deletes the other steps, and only once a newer checkpoint is complete."""

    steps: set[int]

    def should_preserve(self, checkpoints: Sequence[Any], *, context: Any) -> list[bool]:
        return [checkpoint.step in self.steps for checkpoint in checkpoints]


class Checkpoints:
    """Every host must make the same calls. Call `resume` before the first `save`."""

    def __init__(
        self, folder: Location, abstract_state: TrainState, table_digest: str = ""
    ) -> None:
        """`table_digest` says which rows a compact embedding table holds."""
        self._folder = folder if is_remote(folder) else folder.absolute()
        self._abstract_state, self._table_digest = abstract_state, table_digest
        self._held: tuple[int, dict[str, Any]] | None = None
        self._fallback: set[int] = set()  # What resuming from the last save would need.
        self._keep = _Keep(set())
        self._writer: ocp.training.Checkpointer | None = None
        self._saving: Any = None

    def resume(self) -> tuple[int, TrainState, Progress] | None:
        """The newest checkpoint that is whole, or None if there is none yet."""
        damage: dict[int, RunError] = {}
        for step in hosts.on_primary(self._complete_steps):
            try:
                state, progress = self.restore(step)
            except RunError as error:
                damage[step] = error
                continue
            # Only now is it clear that the fault lay in those files, not in this machine.
            hosts.on_primary(lambda: self._set_aside(damage))
            self._fallback = {step, progress.selected_step}
            return step, state, progress
        if damage:
            raise damage[max(damage)]
        return None

    def restore(self, step: int) -> tuple[TrainState, Progress]:
        path = self._folder / str(step)
        restored = hosts.on_every_host(lambda: self._load(path))
        state, record = restored["state"], restored["record"]
        if _checksum(state) != record["checksum"]:
            raise self._unreadable(path, "its values fail their checksum")
        return state, Progress(**record["progress"])

    def selected(self, step: int) -> tuple[PyTree, Progress]:
        state, progress = self.restore(step)
        return state.final_params, progress

    def save(self, step: int, state: TrainState, progress: Progress, is_last: bool) -> None:
        """Returns once `state` may be donated; the files are written in the background."""
        held, self._held = self._held, None
        if held and held[0] == progress.selected_step:
            self._write(*held, {held[0]})
        needed = {step, progress.selected_step}
        self._write(step, self._contents(state, progress), needed, is_last)

    def hold(self, step: int, state: TrainState, progress: Progress) -> None:
        """Keeps a selected step in the host's memory. The next `save` writes it, if it still is."""
        self._held = None
        contents = self._contents(state, progress)
        self._held = step, contents | {"state": to_host(contents["state"])}

    def _contents(self, state: TrainState, progress: Progress) -> dict[str, Any]:
        record = {
            "format_version": FORMAT_VERSION,
            "checksum": _checksum(state),
            "progress": dataclasses.asdict(progress),
            "table": self._table_digest,
        }
        return {"state": _as_stored(state), "record": record}

    def _write(
        self, step: int, contents: dict[str, Any], needed: set[int], is_last: bool = False
    ) -> None:
        from orbax.checkpoint import v1 as ocp

        with self._explaining_failure():
            self._writer = self._writer or ocp.training.Checkpointer(
                self._folder,
                context=_context(),
                preservation_policy=self._keep,
                cleanup_tmp_directories=True,
            )
            self._finish_saving()
            self._keep.steps = needed if is_last else needed | self._fallback
            with _without_advice_on_waiting():
                self._saving = self._writer.save_checkpointables_async(step, contents, force=True)
        self._fallback = needed

    def wait(self) -> None:
        """Until the last save is written."""
        with self._explaining_failure():
            self._finish_saving()

    def close(self) -> None:
        """Waits for the last save."""
        writer, self._writer = self._writer, None
        if writer:
            with self._explaining_failure():
                self._finish_saving()
                writer.close()

    def _finish_saving(self) -> None:
        """A save keeps a thread and three open files until its result is asked for."""
        saving, self._saving = self._saving, None
        if saving:
            saving.result()

    def _complete_steps(self) -> list[int]:
        """Newest first. On a disk Orbax renames a finished folder; in a bucket it adds a marker."""
        pattern = "[0-9]*/commit_success.txt" if is_remote(self._folder) else "[0-9]*"
        names = [path.parts[len(self._folder.parts)] for path in self._folder.glob(pattern)]
        return sorted((int(name) for name in names if name.isdecimal()), reverse=True)

    def _load(self, path: Location) -> dict[str, Any]:
        from orbax.checkpoint import v1 as ocp

        # Alone, so that a host that fails leaves none waiting at Orbax's barrier. On a TPU pod
        # its numbering of the hosts may differ from JAX's.
        context = _context()
        context.multiprocessing_options.active_processes = {ocp.multihost.process_index()}

        def load(name: str, abstract: Any) -> Any:
            try:
                with context:
                    return ocp.load_checkpointables(path, {name: abstract})[name]
            except Exception as error:  # Orbax and TensorStore raise many types.
                raise self._unreadable(path, _first_line(error)) from error

        record = load("record", None)
        require(
            record["format_version"] <= FORMAT_VERSION,
            f"{path} has format version {record['format_version']}, and this release reads up to "
            f"{FORMAT_VERSION}. Upgrade mscl_jax.",
        )
        require(
            record.get("table", "") == self._table_digest,
            f"{path} holds the embeddings of other tokens than this run's texts do, so the "
            "tokenizer has changed. Restore it to resume, or use another --workdir.",
        )
        leaves = jax.tree.leaves(TrainState(**load("state", _as_stored(self._abstract_state))))
        return {
            "record": record,
            "state": jax.tree.unflatten(jax.tree.structure(self._abstract_state), leaves),
        }

    def _set_aside(self, damage: dict[int, RunError]) -> None:
        for step, error in damage.items():
            name = f"damaged-{step}-{os.urandom(2).hex()}"
            (self._folder / str(step)).rename(self._folder / name)
            _logger.warning("%s It is now called %s.", str(error).partition("\n")[0], name)

    def _unreadable(self, path: Location, cause: str) -> RunError:
        return DamagedCheckpoint(
            f"The checkpoint {path} is damaged or cannot be read: {cause}.\n"
            f"Restore it from a copy, or move {self._folder} away to train from the start."
        )

    @contextlib.contextmanager
    def _explaining_failure(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self._writer = None  # Closing it would only raise the same error again.
            raise RunError(
                f"Could not write a checkpoint in {self._folder}: {_first_line(error)}. Earlier "
                "ones are intact. If the disk is full, free some space; then rerun to resume."
            ) from error


class InMemory:
    """Takes the place of `Checkpoints` where there is no folder. It keeps the selected model."""

    def __init__(self, abstract_state: TrainState) -> None:
        self._shardings = shardings_of(abstract_state.final_params)

    def hold(self, step: int, state: TrainState, progress: Progress, is_last: bool = False) -> None:
        if step == progress.selected_step:
            self._held = to_host(state.final_params), copy.deepcopy(progress)

    def selected(self, step: int) -> tuple[PyTree, Progress]:
        return jax.device_put(self._held[0], self._shardings), self._held[1]

    def resume(self) -> None:
        """There is nothing to resume, to wait for or to close."""

    save, wait, close = hold, resume, resume


def _as_stored(state: TrainState) -> dict[str, Any]:
    """Without the empty parts that old files lack: the optimizer's, and `fixed`."""
    stateful = tuple(part for part in state.optimizer_state if jax.tree.leaves(part))
    parts = vars(state) | {"optimizer_state": (optax.EmptyState(), stateful)}
    return {name: part for name, part in parts.items() if name != "fixed" or part is not None}


def _context() -> "ocp.Context":
    from orbax.checkpoint import v1 as ocp

    context, registry = ocp.Context(), ocp.handlers.local_registry()
    context.array.saving.use_compression = False  # Weights hardly shrink, and it takes long.
    # Left to itself, Orbax would store each number of the record as an array.
    context.checkpointables.registry = registry.add(
        ocp.handlers.JsonHandler, checkpointable_name="record"
    )
    return context


@contextlib.contextmanager
def _without_advice_on_waiting() -> Iterator[None]:
    """Orbax warns of any wait for a save, and ours are on purpose."""

    def is_news(record: logging.LogRecord) -> bool:
        return not str(record.msg).startswith("Waiting for previous save")

    logging.getLogger("absl").addFilter(is_news)
    try:
        yield
    finally:
        logging.getLogger("absl").removeFilter(is_news)


def _first_line(error: BaseException) -> str:
    """The root cause, without TensorStore's bracketed source locations."""
    while error.__cause__:
        error = error.__cause__
    return str(error).partition("\n")[0].partition(" [source")[0].rstrip(".") or repr(error)


def _checksum(state: TrainState) -> int:
    """The wrapping sum of every value's bits, which no sharding changes."""
    return sum(of_each_array(_summed_bits, state)) % 2**32


def _summed_bits(values: Array) -> Array:
    return values.view(f"uint{8 * min(values.dtype.itemsize, 4)}").sum(dtype="uint32")
