"""A sweep on a Ray cluster, which gives each run its devices. Ray is imported only here."""

import collections
import contextlib
import dataclasses
import logging
import os
import secrets
import signal
import time
from collections.abc import Callable, Generator, Iterator
from pathlib import Path
from typing import Any

from mscl_jax.core.errors import RunError, Stopped, UserError, require
from mscl_jax.core.hardware import installed_version
from mscl_jax.studies.sweeps.workers import Ending, Worker

_MOST_LOSSES = 3  # A run that loses so many workers is probably what kills them.
_SAVING_SECONDS, _POLL_SECONDS = 240, 1


@contextlib.contextmanager
def joined(address: str) -> Iterator[Any]:
    """Yields the module `ray`. The address `local` starts a cluster on this machine alone."""
    require(bool(installed_version("ray")), '--cluster needs Ray: pip install ".[ray]"')
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"  # Its reports ask three clouds' metadata servers.
    options: dict[str, Any] = {}
    if address == "local":
        # Ray runs anyone's code, so it listens on loopback, and only for those with our token.
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
        os.environ.update(RAY_AUTH_MODE="token", RAY_AUTH_TOKEN=secrets.token_hex(32))
        options = {"include_dashboard": False, "object_store_memory": 2**27}
    import ray

    handler = signal.getsignal(signal.SIGTERM)
    try:
        ray.init(address, logging_level=logging.ERROR, **options)
    except (ConnectionError, ValueError, ray.exceptions.RayError) as error:
        raise UserError(
            f"Could not join the Ray cluster {address!r}: {str(error).strip().splitlines()[0]} "
            "Check its address, and RAY_AUTH_MODE and RAY_AUTH_TOKEN if it has a token."
        ) from error
    signal.signal(signal.SIGTERM, handler)  # Ray's own would exit before the runs have saved.
    try:
        yield ray
    finally:
        ray.shutdown()


@contextlib.contextmanager
def _noted_signals() -> Iterator[list[int]]:
    """Ray's calls swallow whatever a handler raises in them, except for KeyboardInterrupt."""
    received: list[int] = []

    def note(number: int, _: object) -> None:
        if received and number == signal.SIGINT:
            raise KeyboardInterrupt
        received.append(number)

    with contextlib.ExitStack() as stack:
        for number in [signal.SIGINT, signal.SIGTERM]:
            stack.callback(signal.signal, number, signal.signal(number, note))
        yield received


def share_of_a_run(nodes: list[dict[str, float]], devices: int, cpus: int) -> dict[str, float]:
    """From each node's resources. Without accelerators, a run takes by default a node's cores."""
    kind = next(
        kind for kind in ["TPU", "GPU", "CPU"] if kind == "CPU" or any(kind in n for n in nodes)
    )
    counts = [node[kind] for node in nodes if kind in node] or [0]
    wanted = devices if kind != "CPU" else cpus or max(min(counts), 1)
    require(wanted <= max(counts), f"A run needs {wanted:g} of {kind}, and no node has so many.")
    return {kind: wanted}


class _Actor:
    """It lives for many runs. Ray sets its GPUs or chips before JAX starts them."""

    def __init__(
        self, make_worker: Callable[[], Worker], folder: str, settings: dict[str, str]
    ) -> None:
        os.environ.update(settings)
        with contextlib.suppress(OSError):  # A sweep's paths are relative to where it was started.
            os.chdir(folder)
        self._make_worker = make_worker

    def start(self) -> tuple[str, int]:
        import ray

        self._worker = self._make_worker()
        return ray.get_runtime_context().get_node_id(), os.getpid()

    def attempt(self, name: str) -> str | None:
        return self._worker.attempt(name)


@dataclasses.dataclass
class _Slot:
    actor: Any
    process: tuple[str, int] | None = None  # Its node and its id there, once it has started.
    run: str = ""


def on_a_cluster(
    address: str, make_worker: Callable[[], Worker], names: list[str], devices: int, cpus: int
) -> Generator[Ending, None, None]:
    if not names:
        return
    with joined(address) as ray, _noted_signals() as received:
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        ((kind, amount),) = share_of_a_run(nodes, devices, cpus).items()
        needs = {"CPU": {"num_cpus": amount}, "GPU": {"num_gpus": amount}}
        actor_class = ray.remote(**needs.get(kind, {"resources": {kind: amount}}))(_Actor)
        settings = {name: value for name, value in os.environ.items() if name.startswith("MSCL_")}
        waiting, losses = collections.deque(names), collections.Counter[str]()
        calls: dict[Any, _Slot] = {}
        try:
            while waiting or any(slot.run for slot in calls.values()):
                if received:
                    raise Stopped(received[0], "The sweep has stopped.")
                # Nodes may come and go, so this is counted again each time.
                room = int(ray.cluster_resources().get(kind, 0) // amount) - len(calls)
                starting = sum(not slot.run for slot in calls.values())
                for _ in range(min(room, len(waiting) - starting)):
                    actor = actor_class.remote(make_worker, str(Path.cwd()), settings)
                    calls[actor.start.remote()] = _Slot(actor)
                if not calls:
                    time.sleep(_POLL_SECONDS)
                for call in ray.wait(list(calls), timeout=_POLL_SECONDS)[0]:
                    slot = calls.pop(call)
                    is_lost, error = _outcome(ray, call, slot)
                    losses[slot.run] += is_lost
                    if is_lost and losses[slot.run] < _MOST_LOSSES * (
                        1 if slot.run else len(nodes)
                    ):
                        waiting.extendleft(filter(None, [slot.run]))
                    elif slot.run:
                        yield slot.run, error
                    elif error:
                        raise RunError(f"The cluster's workers cannot start. {error}")
                    if error or not waiting:  # After a CUDA error, later runs would fail too.
                        ray.kill(slot.actor)
                    else:
                        slot.run = waiting.popleft()
                        calls[slot.actor.attempt.remote(slot.run)] = slot
        finally:
            _stop(ray, {call: slot for call, slot in calls.items() if slot.run})


def _outcome(ray: Any, call: Any, slot: _Slot) -> tuple[bool, str | None]:
    """Whether the worker was lost, and any error."""
    try:
        if slot.run:
            return False, ray.get(call)
        slot.process = ray.get(call)
        return False, None
    except ray.exceptions.RayTaskError as error:
        return isinstance(error.cause, Stopped), str(error.cause)
    except ray.exceptions.RayError as error:
        return True, f"Its worker was lost, as when memory runs out. {error}"


def _stop(ray: Any, calls: dict[Any, _Slot]) -> None:
    """Sends each worker SIGTERM on its own node, and waits until it has saved."""
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    send = ray.remote(num_cpus=0)(lambda pid: os.kill(pid, signal.SIGTERM))
    processes = filter(None, (slot.process for slot in calls.values()))
    sent = [
        send.options(scheduling_strategy=NodeAffinitySchedulingStrategy(node, False)).remote(pid)
        for node, pid in processes
    ]
    if sent:
        ray.wait(list(calls), num_returns=len(calls), timeout=_SAVING_SECONDS)
