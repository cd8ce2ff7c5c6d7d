"""A run folder's records, and the check that a rerun is the same run."""

import contextlib
import dataclasses
import hashlib
import json
import platform
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import jax

from mscl_jax import hosts
from mscl_jax.config import Config, flatten
from mscl_jax.errors import require
from mscl_jax.files import read_json, write_json
from mscl_jax.hardware import installed_version
from mscl_jax.inference.bundle import DESCRIPTION, Bundle
from mscl_jax.storage import Place, copy_file
from mscl_jax.training.fingerprint import Fingerprint
from mscl_jax.training.lock import locked

FORMAT_VERSION = 1
_LIBRARIES = ["mscl_jax", "jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "transformers"]
_OUTPUTS = ["checkpoints", "model", "metrics.jsonl", "results.json", "stages"]
# These change no result beyond rounding. Data that has moved is recognised by its hashes.
FREE_FIELDS = {
    "data.path",
    "train.log_every",
    "train.checkpoint_every",
    "train.shard_parameters",
    "train.rematerialize",
    "train.expects_accelerator",
    "scl.track_drift",
}
_VISIBILITY_SECONDS = 5  # A network file system may show a new file late.


def _identity(config_json: dict[str, Any]) -> dict[str, Any]:
    # A field that a stored config lacks is newer than it, and its default is the old behaviour.
    fields = flatten(Config().to_json()) | flatten(config_json)
    return json.loads(json.dumps({k: v for k, v in fields.items() if k not in FREE_FIELDS}))


def _without_code(config_json: dict[str, Any]) -> dict[str, Any]:
    """As the first release stored it, with no hash of an objective's code."""
    objectives = [{k: v for k, v in o.items() if k != "code"} for o in config_json["objectives"]]
    return config_json | {"objectives": objectives}


def _hash(config_json: dict[str, Any]) -> str:
    defaults = _identity({})
    changes = {k: v for k, v in _identity(config_json).items() if v != defaults[k]}
    content = json.dumps([changes, config_json["data"]["path"]], sort_keys=True)
    return hashlib.sha256(content.encode()).hexdigest()[:12]


def config_hash(config: Config, is_taken: Callable[[str], bool] = lambda _: False) -> str:
    """Names a folder that the same command finds again, and a changed one does not.

    A run with the user's own objective keeps the name that the first release gave it, if that
    `is_taken`.
    """
    described = config.to_json()
    if config.objectives and is_taken(older_name := _hash(_without_code(described))):
        return older_name
    return _hash(described)


def has_begun(folder: Place) -> bool:
    """A run that failed before it logged or saved a step has left nothing to protect."""
    log = folder / "metrics.jsonl"
    has_logged = log.exists() and bool(log.read_bytes())
    return (
        has_logged
        or any(folder.glob("checkpoints/[0-9]*"))
        or (folder / "results.json").exists()
        or any(map(has_begun, folder.glob("stages/*")))
    )


def stage_folder(folder: Place, name: str) -> Place:
    """For the logs and checkpoints of an adapting run's stages before its last."""
    return folder / "stages" / name


def check_same_run(folder: Place, config: Config, fingerprint: Fingerprint) -> None:
    """Refuses a folder that holds another run, or files that this run would overwrite."""
    require(
        folder.is_dir() or not folder.exists(), f"{folder} is a file. Give a folder as --workdir."
    )
    if not (folder / "config.json").exists():
        found = [name for name in _OUTPUTS if (folder / name).exists()]
        require(not found, f"{folder} is no run folder, yet holds {found}. Use another --workdir.")
    changes = differences(folder, config, fingerprint) if has_begun(folder) else []
    require(
        not changes,
        f"{folder} holds a different run: {'; '.join(changes)}. "
        "Undo that to resume, or use another --workdir.",
    )


def differences(folder: Place, config: Config, fingerprint: Fingerprint) -> list[str]:
    """What has changed since the run in `folder` began."""
    stored = read_json(folder / "config.json", FORMAT_VERSION)
    old, new = stored["config"], config.to_json()
    before, now = _identity(_without_code(old)), _identity(_without_code(new))
    settings = [
        f"{name} was {before[name]!r} and is now {now.get(name)!r}"
        for name in before
        if before[name] != now.get(name)
    ]
    code = [
        f"the code of objective {ours['name']} was {theirs['code']} and is now {ours['code']}"
        for theirs, ours in zip(old["objectives"], new["objectives"], strict=False)
        if theirs.get("code", ours["code"]) != ours["code"]
    ]
    return settings or code + fingerprint.changes_since(Fingerprint.from_json(stored))


@contextlib.contextmanager
def claim(
    folder: Place, config: Config, fingerprint: Fingerprint, token_hash: str
) -> Iterator[None]:
    """Keeps other runs out of the folder, and records this one in it if it is new."""
    record = {
        "config": config.to_json(),
        **dataclasses.asdict(fingerprint),
        "token_hash": token_hash,
        "versions": {"python": platform.python_version()}
        | {name: installed_version(name) for name in _LIBRARIES},
        "devices": [device.device_kind for device in jax.devices()],
    }

    def take(stack: contextlib.ExitStack) -> None:
        stack.enter_context(locked(folder))
        check_same_run(folder, config, fingerprint)  # Another may have run here meanwhile.
        if not has_begun(folder):
            write_json(folder / "config.json", record, FORMAT_VERSION)
        stored = read_json(folder / "config.json", FORMAT_VERSION)
        # The first release did not record the order, and the hashed tokens depend on it.
        or_order = "" if "order_hashes" in stored else ", or the order of the data's rows,"
        require(
            stored["token_hash"] == token_hash,
            f"The tokenizer of {config.encoder.name}{or_order} has changed since the run in "
            f"{folder} began. Restore it to resume, or use another --workdir.",
        )

    with contextlib.ExitStack() as stack:
        hosts.on_primary(lambda: take(stack))
        hosts.together(lambda: _require_shared(folder))
        yield


def _require_shared(folder: Place) -> None:
    deadline = time.monotonic() + _VISIBILITY_SECONDS
    while not (folder / "config.json").exists():
        require(
            time.monotonic() < deadline,
            f"{folder} is not the folder that host 0 writes. Give every host one --workdir, "
            "on a shared file system or at a gs:// address.",
        )
        time.sleep(0.5)


def read_results(folder: Place) -> dict[str, Any] | None:
    """The results of a finished run; None before that."""
    path = folder / "results.json"
    is_finished = path.exists() and (folder / "model" / DESCRIPTION).exists()
    return read_json(path, FORMAT_VERSION) if is_finished else None


def write_results(folder: Place, results: dict[str, Any]) -> None:
    write_json(folder / "results.json", results, FORMAT_VERSION)


def write_summary(folder: Place, summary: dict[str, Any]) -> None:
    write_json(folder / "data_summary.json", summary, FORMAT_VERSION)


def write_model(folder: Place, bundle: Bundle) -> None:
    if isinstance(folder, Path):
        bundle.save(folder / "model")
        return
    with tempfile.TemporaryDirectory() as scratch:
        bundle.save(local := Path(scratch, "model"))
        # The description goes last, so that a model that has one is whole.
        for path in sorted(local.iterdir(), key=lambda path: path.name == DESCRIPTION):
            copy_file(path, folder / "model" / path.name)
