"""A run folder's records, and the check that a rerun is the same run."""

import contextlib
import dataclasses
import logging
import platform
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, cast

from jax.sharding import Mesh

from mscl_jax.config.loading import configure
from mscl_jax.config.root import Config
from mscl_jax.config.rules import Rules
from mscl_jax.core import hosts
from mscl_jax.core.errors import Damaged, require
from mscl_jax.core.files import read_json, write_json
from mscl_jax.core.hardware import installed_version
from mscl_jax.core.locks import locked
from mscl_jax.core.storage import Location, copy_file
from mscl_jax.data.summary import Summary
from mscl_jax.fitting.results import Results
from mscl_jax.models.loading import load_model
from mscl_jax.models.stored import DESCRIPTION, StoredModel
from mscl_jax.runs.fingerprint import Fingerprint
from mscl_jax.runs.migration import StoredConfig, stored_form

FORMAT_VERSION = 2
_LIBRARIES = ["mscl_jax", "jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "transformers"]
_OUTPUTS = ["checkpoints", "model", "metrics.jsonl", "results.json", "stages", "data_summary.json"]
_VISIBILITY_SECONDS = 5  # A network file system may show a new file late.


def read_record(folder: Location) -> dict[str, Any]:
    """What `config.json` holds."""
    record = read_json(path := folder / "config.json", FORMAT_VERSION)
    if not all(isinstance(record.get(name), dict) for name in ["config", "data_hashes"]):
        raise Damaged(f"{path} is damaged, or is not the record of a run.")
    return record


def read_config(folder: Location) -> StoredConfig:
    return StoredConfig.of(read_record(folder)["config"])


def has_begun(folder: Location) -> bool:
    """A run that failed before it logged or saved a step has left nothing to protect."""
    log = folder / "metrics.jsonl"
    has_logged = log.exists() and bool(log.read_bytes())
    return (
        has_logged
        or any(folder.glob("checkpoints/[0-9]*"))
        or (folder / "results.json").exists()
        or (folder / "model" / DESCRIPTION).exists()
        or any(map(has_begun, folder.glob("stages/*")))
    )


def check_same_run(folder: Location, config: Config, fingerprint: Fingerprint) -> None:
    """Refuses a folder that holds another run, or files that this run would overwrite."""
    require(
        folder.is_dir() or not folder.exists(), f"{folder} is a file. Give a folder as --workdir."
    )
    if not (folder / "config.json").exists():
        found = [name for name in _OUTPUTS if (folder / name).exists()]
        require(not found, f"{folder} is no run folder, yet holds {found}. Use another --workdir.")
    else:
        read_record(folder)  # Another program's config.json must not be replaced.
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
    record = read_record(folder)
    settings = StoredConfig.of(record["config"]).differences(config)
    return settings or fingerprint.changes_since(Fingerprint.from_json(record))


def begun_record(folder: Location) -> dict[str, Any] | None:
    return read_record(folder) if (folder / "config.json").exists() and has_begun(folder) else None


def as_begun(config: Config, record: dict[str, Any] | None) -> tuple[Config, Rules]:
    """With what a run keeps once it has begun, since its checkpoints depend on that."""
    if not record:
        return config, Rules()
    stored = StoredConfig.of(record["config"])
    kept = stored.kept_defaults(config)
    kept["train.compact_embeddings"] = stored.settings["train.compact_embeddings"]
    if commit := record.get("commit"):
        kept["encoder.revision"] = commit
    return configure(config, kept), stored.rules


def note_kept_defaults(folder: Location, config: Config, record: dict[str, Any] | None) -> None:
    if record and (kept := StoredConfig.of(record["config"]).kept_with_effect(config)):
        logging.getLogger(__name__).warning(
            "%s began under earlier defaults, and keeps %s. Another --workdir gets today's.",
            folder, ", ".join(f"{name}={value}" for name, value in kept.items()),
        )  # fmt: skip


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
        "config": stored_form(config),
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
        stored = read_record(folder)
        # The first release did not record the order, and the hashed tokens depend on it.
        or_order = "" if "order_hashes" in stored else ", or the order of the data's rows,"
        require(
            stored.get("token_hash") == token_hash,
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
