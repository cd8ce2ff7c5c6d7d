"""A race's folder: what identifies it, and the journal that it resumes from."""

import dataclasses
import math
import shutil
from pathlib import Path
from typing import Any, cast

from mscl_jax.config.loading import configure
from mscl_jax.errors import UserError, require
from mscl_jax.racing.entries import Entry
from mscl_jax.racing.request import Request
from mscl_jax.racing.verdict import RaceResults
from mscl_jax.runs import run_folder
from mscl_jax.runs.fingerprint import Fingerprint
from mscl_jax.runtime.files import read_json, write_json

FORMAT_VERSION = 1
REPORT, TRIALS, _JOURNAL = "report.html", "race", "race/journal.json"
TARGET_ANSWERS = "race/target_answers.npz"


def claim(folder: Path, request: Request, fingerprint: Fingerprint, entries: list[Entry]) -> None:
    """Its `config.json` reads as a run's, so that `mscl analyze` finds the data again."""
    config, limit = configure(request.config, {"method": "auto"}), request.max_prediction_ms
    own = [
        run_folder.config_hash(configure(e.candidate.config, {"data.path": ""}))
        for e in entries
        if not e.candidate.is_built_in
    ]
    asked = {
        "metric": request.metric,
        "prediction limit": None if limit == math.inf else limit,
        "candidates": own,
    }
    if not (folder / "config.json").exists():
        found = [
            name for name in ["model", "results.json", REPORT, TRIALS] if (folder / name).exists()
        ]
        require(
            not found, f"{folder} is no race's folder, yet holds {found}. Use another --workdir."
        )
    elif "race" not in (stored := read_json(folder / "config.json", run_folder.FORMAT_VERSION)):
        raise UserError(
            f"{folder} holds a run of mscl train, or another config. Use another --workdir."
        )
    elif (folder / _JOURNAL).exists():
        changes = run_folder.differences(folder, config, fingerprint)
        changes += [f"the {name} changed" for name in asked if asked[name] != stored["race"][name]]
        require(
            not changes,
            f"{folder} holds a different race: {'; '.join(changes)}. "
            "Undo that to resume, or use another --workdir.",
        )
    else:
        shutil.rmtree(
            folder / TRIALS, ignore_errors=True
        )  # No trial finished, and the data may differ.
    record = {"config": config.to_json(), **dataclasses.asdict(fingerprint), "race": asked}
    write_json(folder / "config.json", record, run_folder.FORMAT_VERSION)


def write_journal(folder: Path, entries: list[Entry], seconds: float) -> None:
    content = {"seconds": seconds, "entries": [entry.to_json() for entry in entries if entry.rows]}
    write_json(folder / _JOURNAL, content, FORMAT_VERSION)


def read_journal(folder: Path) -> tuple[dict[str, dict[str, Any]], float]:
    """The entries by name, and the seconds that have been spent."""
    if not (folder / _JOURNAL).exists():
        return {}, 0.0
    stored = read_json(folder / _JOURNAL, FORMAT_VERSION)
    return {entry["name"]: entry for entry in stored["entries"]}, stored["seconds"]


def finished_results(folder: Path, budget: float) -> RaceResults | None:
    """None if the race has more to do, as it has when the budget is raised."""
    if not all((folder / name).exists() for name in ["results.json", "model", REPORT]):
        return None
    results = cast(RaceResults, read_json(folder / "results.json", run_folder.FORMAT_VERSION))
    return results if results["is_finished"] and budget <= results["budget_seconds"] else None
