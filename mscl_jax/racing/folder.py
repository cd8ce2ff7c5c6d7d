"""A race's folder: what identifies it, and the journal that it resumes from."""

import contextlib
import dataclasses
import logging
import math
import shutil
from pathlib import Path
from typing import Any, cast

from mscl_jax.config.loading import configure
from mscl_jax.config.rules import Rules
from mscl_jax.core.errors import Damaged, UserError, require
from mscl_jax.core.files import read_json, write_json
from mscl_jax.models.loading import load_model
from mscl_jax.models.stored import DESCRIPTION
from mscl_jax.racing.candidates import Candidate
from mscl_jax.racing.entries import Entry
from mscl_jax.racing.request import RaceRequest
from mscl_jax.racing.verdict import RaceResults
from mscl_jax.runs import run_folder
from mscl_jax.runs.fingerprint import Fingerprint
from mscl_jax.runs.migration import StoredConfig, candidate_as_begun, stored_form

_logger = logging.getLogger(__name__)

FORMAT_VERSION = 2
REPORT, SUSPECTS, TRIALS, _JOURNAL = "report.html", "suspect_rows.csv", "race", "race/journal.json"
TARGET_ANSWERS = "race/target_answers.npz"
_ASKED = ["metric", "prediction limit", "candidates"]
RaceRecord = dict[str, Any]  # What `config.json` holds.


def begun_record(folder: Path) -> RaceRecord | None:
    """None if no race here has anything to lose. Refuses a folder with other contents."""
    if not (folder / "config.json").exists():
        outputs = ["model", "results.json", REPORT, SUSPECTS, TRIALS]
        found = [name for name in outputs if (folder / name).exists()]
        require(
            not found, f"{folder} is no race's folder, yet holds {found}. Use another --workdir."
        )
        return None
    record = run_folder.read_record(folder)
    require(
        isinstance(record.get("race"), dict) and record["race"].keys() >= set(_ASKED),
        f"{folder} holds a run of mscl train, or another config. Use another --workdir.",
    )
    has_begun = any((folder / name).exists() for name in [_JOURNAL, "model", "results.json"])
    return record if has_begun else None


def as_begun(request: RaceRequest, record: RaceRecord | None) -> tuple[RaceRequest, Rules]:
    """With its metric settled, and with the defaults that a begun race had."""
    metric = record["race"]["metric"] if record else request.usual_metric
    if request.metric == "auto":
        request = dataclasses.replace(request, metric=metric)
    if not record:
        return request, Rules()
    stored = StoredConfig.of(record["config"])
    config = configure(request.config, stored.kept_defaults(request.config))
    return dataclasses.replace(request, config=config), stored.rules


def candidates_as_begun(
    folder: Path, field: list[Candidate], record: RaceRecord
) -> list[Candidate]:
    """The user's own candidates, if they are those that the race began with."""
    stored = record["race"]["candidates"]
    configs = [candidate_as_begun(c.config, old) for c, old in zip(field, stored, strict=False)]
    _refuse(
        folder, [] if len(field) == len(stored) and all(configs) else ["the candidates changed"]
    )
    return [
        dataclasses.replace(candidate, config=config or candidate.config)
        for candidate, config in zip(field, configs, strict=True)
    ]


def claim(
    folder: Path, request: RaceRequest, fingerprint: Fingerprint, field: list[Candidate]
) -> None:
    """Its `config.json` reads as a run's, so that `mscl analyze` finds the data again."""
    config, limit = configure(request.config, {"method": "auto"}), request.max_prediction_ms
    asked = {"metric": request.metric, "prediction limit": None if limit == math.inf else limit}
    if record := begun_record(folder):
        changes = run_folder.differences(folder, config, fingerprint)
        changes += [f"the {name} changed" for name in asked if asked[name] != record["race"][name]]
        _refuse(folder, changes)
        record["config"]["data"]["path"] = config.data.path  # The data may have moved.
    else:
        shutil.rmtree(folder / TRIALS, ignore_errors=True)  # They may be of other data.
        race = asked | {"candidates": [stored_form(candidate.config) for candidate in field]}
        record = {"config": stored_form(config), **dataclasses.asdict(fingerprint), "race": race}
    write_json(folder / "config.json", record, run_folder.FORMAT_VERSION)


def _refuse(folder: Path, changes: list[str]) -> None:
    require(
        not changes,
        f"{folder} holds a different race: {'; '.join(changes)}. "
        "Undo that to resume, or use another --workdir.",
    )


def write_journal(folder: Path, entries: list[Entry], seconds: float) -> None:
    content = {"seconds": seconds, "entries": [entry.to_json() for entry in entries if entry.rows]}
    write_json(folder / _JOURNAL, content, FORMAT_VERSION)


def tried_names(folder: Path) -> set[str]:
    with contextlib.suppress(UserError, OSError, KeyError, TypeError):
        return {entry["name"] for entry in read_json(folder / _JOURNAL, FORMAT_VERSION)["entries"]}
    return set()


def read_journal(folder: Path, entries: list[Entry]) -> tuple[list[Entry], float]:
    """The entries as they stood, and the seconds that have been spent."""
    if not (folder / _JOURNAL).exists():
        return entries, 0.0
    try:
        journal = read_json(folder / _JOURNAL, FORMAT_VERSION)
        stored = {entry["name"]: entry for entry in journal["entries"]}
        restored = [e.restored(stored[e.name]) if e.name in stored else e for e in entries]
        return restored, float(journal["seconds"])
    except (Damaged, KeyError, TypeError) as error:
        _logger.warning("The journal is damaged (%s), so the race starts over.", error)
        return entries, 0.0


def finished_results(folder: Path, budget: float) -> RaceResults | None:
    """None if the race has more to do, as it has when the budget is raised or a file is damaged."""
    if not all(
        (folder / name).exists() for name in ["results.json", f"model/{DESCRIPTION}", REPORT]
    ):
        return None
    try:
        results = read_json(folder / "results.json", run_folder.FORMAT_VERSION)
        load_model(folder)
    except Damaged as error:
        _logger.warning("%s Rebuilding it.", str(error).removesuffix(" Copy it again."))
        return None
    is_done = results.keys() >= RaceResults.__required_keys__ and results["is_finished"]
    return cast(RaceResults, results) if is_done and budget <= results["budget_seconds"] else None
