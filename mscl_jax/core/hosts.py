"""Several processes in one run. Every host must call these functions, in the same order."""

import json
import os
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import numpy as np
from jax.experimental import multihost_utils

from mscl_jax.core.errors import RunError, UserError, require

Result = TypeVar("Result")


def join(
    is_detected: bool, coordinator: str | None, count: int, index: int, heartbeat_seconds: int
) -> None:
    """Starts JAX's devices. With no cluster to detect and no coordinator, it contacts nothing."""
    settings: dict[str, Any] = {}
    if coordinator:
        settings = {
            "coordinator_address": coordinator,
            "num_processes": count,
            "process_id": index,
            "cluster_detection_method": "deactivate",
            # JAX's own default is to listen on every interface.
            "coordinator_bind_address": os.environ.get("JAX_COORDINATOR_BIND_ADDRESS", coordinator),
        }
    if coordinator or is_detected:
        # It would swallow SIGTERM, which the training loop handles itself.
        jax.config.update("jax_enable_preemption_service", False)
        try:
            jax.distributed.initialize(heartbeat_timeout_seconds=heartbeat_seconds, **settings)
        except ValueError as error:
            raise UserError(
                f"--distributed found no cluster ({error}) Start the command with srun or on a "
                "TPU VM, or give --coordinator, --processes and --process-index."
            ) from error
    require(
        jax.process_count() == 1 or jax.distributed.is_initialized(),
        f"These devices span {jax.process_count()} hosts. Add --distributed on every one.",
    )
    if jax.process_count() > 1 and jax.default_backend() == "gpu":
        # Only host 0 writes the cache, and GPU hosts must all compile if any does.
        jax.config.update("jax_enable_compilation_cache", False)


def is_primary() -> bool:
    """Whether this is the host that writes the logs, the records and the model."""
    return jax.process_index() == 0


def gather(value: Any) -> list[Any]:
    """Each host's `value`, which JSON must be able to hold."""
    if jax.process_count() == 1:
        return [value]
    content = json.dumps(value).encode()
    longest = multihost_utils.process_allgather(np.int32(len(content))).max()
    rows = multihost_utils.process_allgather(np.frombuffer(content.ljust(longest), np.uint8))
    return [json.loads(row.tobytes()) for row in rows]


def on_every_host(action: Callable[[], Result]) -> Result:
    """Runs `action` on each host. If one cannot, all stop with its error, and none waits."""
    if jax.process_count() == 1:
        return action()
    problem = None
    try:
        result = action()
    except (UserError, RunError, OSError) as error:
        problem = isinstance(error, UserError), f"On host {jax.process_index()}: {error}"
    for is_mistake, message in filter(None, gather(problem)):
        raise UserError(message) if is_mistake else RunError(message)
    return result


def on_primary(action: Callable[[], Any]) -> Any:
    """Runs `action` on one host, and gives every host its error or its result, as JSON."""
    return gather(on_every_host(action if is_primary() else lambda: None))[0]


def require_same(facts: dict[str, Any]) -> None:
    everyones = gather(facts)
    names = sorted({name for theirs in everyones for name in theirs})
    differing = [n for n in names if any(e.get(n) != everyones[0].get(n) for e in everyones)]
    require(
        not differing,
        f"The hosts differ in: {', '.join(differing)}. Give each the same command and data.",
    )
