"""A run folder's records, and the check that a rerun is the same run."""

import contextlib
import dataclasses
import hashlib
import json
import logging
import platform
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, cast

from jax.sharding import Mesh

from mscl_jax.config.root import Config, fields_marked, flatten
from mscl_jax.data.summary import Summary
from mscl_jax.errors import Damaged, require
from mscl_jax.inference.loading import load_model
from mscl_jax.inference.stored import DESCRIPTION, StoredModel
from mscl_jax.roles import Trait
from mscl_jax.runs.fingerprint import Fingerprint
from mscl_jax.runs.results import Results
from mscl_jax.runtime import hosts
from mscl_jax.runtime.files import read_json, write_json
from mscl_jax.runtime.hardware import installed_version
from mscl_jax.runtime.locks import locked
from mscl_jax.runtime.storage import Location, copy_file

FORMAT_VERSION = 1
_LIBRARIES = ["mscl_jax", "jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "transformers"]
_OUTPUTS = ["checkpoints", "model", "metrics.jsonl", "results.json", "stages"]
# These are off for a run that was stored before they existed.
OFF_WHEN_ABSENT = ["train.compact_embeddings", "data.validate_rare_labels", "train.narrow_head"]
_VISIBILITY_SECONDS = 5  # A network file system may show a new file late.


def _identity(config_json: dict[str, Any]) -> dict[str, Any]:
    # A field that a stored config lacks is newer than it, and its default is the old behaviour.
    fields = flatten(Config().to_json()) | flatten(config_json)
    free = fields_marked(Trait.FREE)  # Data that has moved is recognised by its hashes.
    return json.loads(json.dumps({k: v for k, v in fields.items() if k not in free}))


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


def has_begun(folder: Location) -> bool:
    """A run that failed before it logged or saved a step has left nothing to protect."""
    log = folder / "metrics.jsonl"
    has_logged = log.exists() and bool(log.read_bytes())
    return (
        has_logged
        or any(folder.glob("checkpoints/[0-9]*"))
        or (folder / "results.json").exists()
        or any(map(has_begun, folder.glob("stages/*")))
    )


def stage_folder(folder: Location, name: str) -> Location:
    """For the logs and checkpoints of an adapting run's stages before its last."""
    return folder / "stages" / name


def check_same_run(folder: Location, config: Config, fingerprint: Fingerprint) -> None:
    """Refuses a folder that holds another run, or files that this run would overwrite."""
    require(
        folder.is_dir() or not folder.exists(), f"{folder} is a file. Give a folder as --workdir."
    )
    if not (folder / "config.json").exists():
        found = [name for name in _OUTPUTS if (folder / name).exists()]
        require(not found, f"{folder} is no run folder, yet holds {found}. Use another --workdir.")
    require(
        not (folder / "race").is_dir(),
        f"{folder} holds a race of mscl auto. Use another --workdir.",
    )
    changes = differences(folder, config, fingerprint) if has_begun(folder) else []
    require(
        not changes,
        f"{folder} holds a different run: {'; '.join(changes)}. "
        "Undo that to resume, or use another --workdir.",
    )


def differences(folder: Location, config: Config, fingerprint: Fingerprint) -> list[str]:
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


def fixed_at_start(folder: Location) -> dict[str, Any]:
    """The settings that a run keeps once it has begun, since its checkpoints depend on them."""
    if not ((folder / "config.json").exists() and has_begun(folder)):
        return {}
    stored = read_json(folder / "config.json", FORMAT_VERSION)
    settings = flatten(stored["config"])
    fixed = {name: settings.get(name, False) for name in OFF_WHEN_ABSENT}
    return fixed | ({"encoder.revision": commit} if (commit := stored.get("commit")) else {})


@contextlib.contextmanager
def claim(
    folder: Location,
    config: Config,
    fingerprint: Fingerprint,
    token_hash: str,
    commit: str,
    mesh: Mesh,
) -> Iterator[None]:
    """Keeps other runs out of the folder, and records this one in it if it is new."""
    record = {
        "config": config.to_json(),
        **dataclasses.asdict(fingerprint),
        "token_hash": token_hash,
        "commit": commit,  # Of the encoder, if it came from the hub.
        "versions": {"python": platform.python_version()}
        | {name: installed_version(name) for name in _LIBRARIES},
        "devices": [device.device_kind for device in mesh.devices.flat],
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
        hosts.on_every_host(lambda: _require_shared(folder))
        yield


def _require_shared(folder: Location) -> None:
    deadline = time.monotonic() + _VISIBILITY_SECONDS
    while not (folder / "config.json").exists():
        require(
            time.monotonic() < deadline,
            f"{folder} is not the folder that host 0 writes. Give every host one --workdir, "
            "on a shared file system or at a gs:// address.",
        )
        time.sleep(0.5)


def read_results(folder: Location) -> Results | None:
    """The results of a finished run. None before that, or if they or the model must be rebuilt."""
    path = folder / "results.json"
    if not (path.exists() and (folder / "model" / DESCRIPTION).exists()):
        return None
    try:
        load_model(folder)
        return cast(Results, read_json(path, FORMAT_VERSION))
    except Damaged as error:
        has_checkpoint = any(folder.glob("checkpoints/[0-9]*"))
        if not has_checkpoint and (folder / "metrics.jsonl").exists():
            raise
        cause, origin = str(error).removesuffix(" Copy it again."), " from the checkpoint"
        logging.getLogger(__name__).warning("%s Rebuilding it%s.", cause, origin * has_checkpoint)
        return None


def write_results(folder: Location, results: Results, name: str = "results.json") -> None:
    write_json(folder / name, results, FORMAT_VERSION)


def write_summary(folder: Location, summary: Summary) -> None:
    write_json(folder / "data_summary.json", summary, FORMAT_VERSION)


def write_model(folder: Location, bundle: StoredModel) -> None:
    if isinstance(folder, Path):
        bundle.save(folder / "model")
        return
    with tempfile.TemporaryDirectory() as scratch:
        bundle.save(local := Path(scratch, "model"))
        # The description goes last, so that a model that has one is whole.
        files = filter(Path.is_file, local.rglob("*"))
        for path in sorted(files, key=lambda path: path == local / DESCRIPTION):
            copy_file(path, folder / "model" / path.relative_to(local))
