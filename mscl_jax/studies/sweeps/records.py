"""Reads what runs have left in a folder, and what a sweep meant them to leave."""

import dataclasses
import json
from collections.abc import Iterable
from typing import Any

from mscl_jax.config.methods import sees_target_text
from mscl_jax.config.root import fields_marked, is_of_an_objective, objective_fields
from mscl_jax.config.rules import Rules
from mscl_jax.core.errors import Damaged, UserError, require
from mscl_jax.core.files import read_json
from mscl_jax.core.roles import Role, Trait
from mscl_jax.core.storage import Location
from mscl_jax.data.config import comma_separated
from mscl_jax.fitting.results import Results, Scored
from mscl_jax.fitting.stopwatch import read_seconds
from mscl_jax.fitting.training.metrics_log import read_log
from mscl_jax.runs import run_folder
from mscl_jax.runs.migration import StoredConfig
from mscl_jax.studies.sweeps import folder

CODE = "objectives' code"  # A setting of a record: the ends of their hashes.
BUDGET = "budget"  # Another, of a race alone: its seconds.
PACKED, _PACKED_VERSION = "runs.jsonl", 1


@dataclasses.dataclass(frozen=True)
class RunRecord:
    name: str
    settings: dict[str, Any]  # The config, by dotted names; and `soup`, the runs in one, or 0.
    results: Results | None = None  # None for a run that is missing.
    baselines: dict[str, Scored] = dataclasses.field(default_factory=dict)
    log: list[dict[str, float]] = dataclasses.field(default_factory=list)
    data_hashes: dict[str, str] = dataclasses.field(default_factory=dict)
    file_hashes: dict[str, str] = dataclasses.field(default_factory=dict)
    rules: Rules = Rules()
    seconds: dict[str, float] = dataclasses.field(default_factory=dict)  # See `Stopwatch`.

    @property
    def domains(self) -> list[str]:
        """What the run is judged on: its targets, or without any the sources' test rows."""
        targets = comma_separated(self.settings["data.target"])
        return (
            list(self.results["targets"] or self.results["source_test"])
            if self.results
            else targets
        )

    @property
    def inputs(self) -> str:
        """Equal for runs that read the same."""
        return repr(sorted((self.data_hashes | self.file_hashes).items()))

    @property
    def finished(self) -> Results:
        assert self.results, f"The run {self.name} is missing."
        return self.results

    @property
    def is_race(self) -> bool:
        return bool(self.settings.get(BUDGET))

    def logged(self, name: str) -> list[float]:
        return [row[name] for row in self.log if name in row]


def settings_of(config_json: dict[str, Any], soup_size: int = 0) -> dict[str, Any]:
    settings, objectives = StoredConfig.of(config_json).settings, config_json.get("objectives", [])
    fields = objective_fields(objectives).items()
    settings |= {name: json.dumps(v) if isinstance(v, list | dict) else v for name, v in fields}
    settings["objectives"] = " + ".join(objective["name"] for objective in objectives)
    settings[CODE] = " ".join(objective.get("code", "")[-6:] for objective in objectives).strip()
    settings["soup"] = soup_size
    return settings | {"seed": -1} if soup_size else settings  # It pairs with no single seed.


def finished_runs(place: Location) -> list[Location]:
    """The run that `place` is, or those within it, up to a folder of sweeps."""
    patterns = ["*" + "/*" * depth + "/results.json" for depth in range(3)]
    found = [path.parent for pattern in patterns for path in sorted(place.glob(pattern))]
    return [place] if (place / "results.json").exists() else found


def read_record(place: Location) -> RunRecord:
    return _record_of(packed(place))


def packed(place: Location) -> dict[str, Any]:
    """A finished run's small files as one object, which is a line of `runs.jsonl`."""
    baselines = place / folder.BASELINES
    return {
        "format_version": _PACKED_VERSION,
        "name": place.name,
        "record": run_folder.read_record(place),
        "results": read_json(place / "results.json", run_folder.FORMAT_VERSION),
        "baselines": read_json(baselines, folder.FORMAT_VERSION) if baselines.exists() else {},
        "log": read_log(place),
        "seconds": read_seconds(place),
    }


def read_packed(path: Location) -> list[RunRecord]:
    try:
        runs = [json.loads(line) for line in path.read_bytes().splitlines() if line.strip()]
        if all(run["format_version"] <= _PACKED_VERSION for run in runs):
            return list(map(_record_of, runs))
    except (ValueError, KeyError, TypeError) as error:
        raise Damaged(f"{path} is damaged ({error!r}). Copy it again.") from error
    raise UserError(f"{path} has a newer format than this release reads. Upgrade mscl_jax.")


def _record_of(run: dict[str, Any]) -> RunRecord:
    stored, results = run["record"], run["results"]
    settings = settings_of(stored["config"], len(stored.get("soup_seeds", [])))
    seconds = run.get("seconds", {})
    if "budget_seconds" in results:
        settings[BUDGET], seconds = results["budget_seconds"], {"total": results["seconds"]}
    return RunRecord(
        run["name"],
        settings,
        results,
        _baselines(run["baselines"]),
        run["log"],
        stored["data_hashes"],
        stored.get("file_hashes", {}),
        StoredConfig.of(stored["config"]).rules,
        seconds,
    )


def _baselines(stored: dict[str, Any]) -> dict[str, Scored]:
    """Those of version 1 had another linear model, which must not pass for today's."""
    names = {} if stored.get("is_hashed") else {"TF-IDF": "scikit-learn SVM"}
    return {names.get(name, name): scores for name, scores in stored.get("baselines", {}).items()}


def read_records(place: Location) -> list[RunRecord]:
    """In the order of the sweep's file."""
    kept = read_packed(place / PACKED) if (place / PACKED).exists() else []
    records = {f"line {number}": record for number, record in enumerate(kept)}
    for manifest in [*place.glob(folder.MANIFEST), *sorted(place.glob(f"*/{folder.MANIFEST}"))]:
        for name, config in folder.read_manifest(manifest.parent).items():
            records[str(folder.run_folder(manifest.parent, name))] = RunRecord(
                name, settings_of(config)
            )
    for run in finished_runs(place):
        record = read_record(run)
        # A run of the first release has no hash of its objectives' code, and its sweep's list may.
        if planned := records.get(str(run)):
            record.settings[CODE] = planned.settings[CODE]
        records[str(run)] = record
    require(bool(records), f"{place} holds no sweep and no finished run.")

    align([record.settings for record in records.values()])
    # Two sweeps may hold the same run, which must not count as two seeds.
    distinct = []
    for same in group(records.values(), result_fields(next(iter(records.values())).settings)):
        finished = [record for record in reversed(same) if record.results]
        by_data = {record.inputs: record for record in finished}
        distinct += [*by_data.values()] or same[:1]
    return distinct


def result_fields(settings: dict[str, Any]) -> list[str]:
    idle = {*fields_marked(Trait.FREE)} - {*fields_marked(Role.DATA)}
    return [name for name in settings if name not in idle]


def align(settings: list[dict[str, Any]]) -> None:
    """In place. A run has None for the fields of an objective that only others have."""
    names = dict.fromkeys(name for one in settings for name in one)
    for one in settings:
        one.update({name: None for name in names if name not in one})


def varying(settings: list[dict[str, Any]]) -> list[str]:
    """The fields that tell these runs apart."""
    align(settings)
    return [f for f in result_fields(settings[0]) if any(s[f] != settings[0][f] for s in settings)]


def group(records: Iterable[RunRecord], fields: Iterable[str]) -> list[list[RunRecord]]:
    groups: dict[tuple[Any, ...], list[RunRecord]] = {}
    names = list(fields)
    for record in records:
        groups.setdefault(tuple(record.settings[name] for name in names), []).append(record)
    return list(groups.values())


def saw_target_text(settings: dict[str, Any]) -> bool:
    return sees_target_text(settings["method"], settings["model.domain_choice"])


def describe(settings: dict[str, Any], fields: Iterable[str]) -> str:
    def one(field: str) -> str:
        value = settings[field]
        if field == "method":
            return value + " (saw target text)" * saw_target_text(settings)
        if field == "objectives":
            return value
        if field == CODE or is_of_an_objective(field):
            name = "code" if field == CODE else field.removeprefix("objectives.")
            return "" if value in {None, ""} else f"{name}={value}"
        if field == "soup":
            return f"soup of {value}" if value else ""
        if field == "encoder.name":
            return str(value).rstrip("/").rpartition("/")[2]
        return f"{field.removeprefix('train.').removeprefix('data.')}={value}"

    return ", ".join(filter(None, map(one, fields)))


def labels_of(configs: dict[str, dict[str, Any]]) -> dict[str, str]:
    """For stored configs: what tells each from the others."""
    settings = list(map(settings_of, configs.values()))
    fields = varying(settings) or ["method"]
    return {name: describe(one, fields) for name, one in zip(configs, settings, strict=True)}
