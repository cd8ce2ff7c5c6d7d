"""A sweep's folder: `sweep.json` lists its runs, and `runs/` holds them."""

import contextlib
import enum
import re
from pathlib import Path
from typing import Any

from etils import epath

from mscl_jax.config.root import Config
from mscl_jax.core.errors import Damaged
from mscl_jax.core.files import read_json, write_bytes, write_json
from mscl_jax.core.locks import in_turn
from mscl_jax.core.storage import Location
from mscl_jax.runs.migration import StoredConfig, stored_form
from mscl_jax.runs.naming import RunNames, stored_configs

FORMAT_VERSION = 2
MANIFEST, BASELINES = "sweep.json", "baselines.json"
_UNTIDY = ".untidy"


class Keep(enum.StrEnum):
    """What stays of a finished run. Each includes those before it."""

    RECORD = enum.auto()
    MODEL = enum.auto()
    CHECKPOINTS = enum.auto()


def read_manifest(sweep: Location) -> dict[str, dict[str, Any]]:
    """Each run's config as it was stored, by the run's name."""
    if not (path := sweep / MANIFEST).exists():
        return {}
    if not isinstance(runs := read_json(path, FORMAT_VERSION).get("runs"), dict):
        raise Damaged(f"{path} is damaged: it lists no runs. Delete it, and rerun the sweep.")
    return runs


def write_manifest(sweep: Location, runs: dict[str, Config], is_part: bool) -> None:
    """A part of a sweep adds to the list, so that the other parts' runs still show as missing."""
    with in_turn(sweep):
        stored = read_manifest(sweep)
        # An entry keeps its version, by which the next rerun knows the defaults that it had.
        configs = {
            name: stored[name] | config.to_json() if name in stored else stored_form(config)
            for name, config in runs.items()
        }
        write_json(
            sweep / MANIFEST, {"runs": (stored if is_part else {}) | configs}, FORMAT_VERSION
        )


def link_by_label(sweep: Location, labels: dict[str, str]) -> None:
    """So that TensorBoard shows what varies, and not hashes. A bucket has no links."""
    if not isinstance(sweep, Path):
        return
    links = {
        sweep / "tensorboard" / re.sub(r"[/\0]", "_", label)[:200]: name
        for name, label in labels.items()
    }
    with contextlib.suppress(OSError):
        (sweep / "tensorboard").mkdir(exist_ok=True)
        for old in filter(Path.is_symlink, (sweep / "tensorboard").iterdir()):
            if old not in links:
                old.unlink()
        for link, name in links.items():
            if not link.is_symlink():
                link.symlink_to(Path("..", "runs", name, "tensorboard"))


def run_names(sweep: Location) -> RunNames:
    """Of the runs that the sweep has planned or begun."""
    planned = {name: StoredConfig.of(config) for name, config in read_manifest(sweep).items()}
    others = [place for place in sweep.glob("runs/*") if place.name not in planned]
    return RunNames(planned | stored_configs(others))


def run_folder(sweep: Location, name: str) -> Location:
    return sweep / "runs" / name


def failure_file(sweep: Location, name: str) -> Location:
    return sweep / "failures" / f"{name}.txt"


def is_finished(sweep: Location, name: str) -> bool:
    return (run_folder(sweep, name) / "results.json").exists()


def mark_untidy(run: Location) -> None:
    write_bytes(run / _UNTIDY, b"")


def tidy(sweep: Location, name: str, keep: Keep) -> None:
    """Once for each finished run, so that a rerun never drops what an earlier one kept."""
    if not (marker := run_folder(sweep, name) / _UNTIDY).exists():
        return
    dropped = {Keep.RECORD: ["checkpoints", "model"], Keep.MODEL: ["checkpoints"]}.get(keep, [])
    places = [marker.parent, *marker.parent.glob("stages/*")]
    for path in [place / part for place in places for part in dropped]:
        with contextlib.suppress(OSError):  # What stays only takes room.
            epath.Path(path).rmtree()
    failure_file(sweep, name).unlink(missing_ok=True)
    marker.unlink(missing_ok=True)
