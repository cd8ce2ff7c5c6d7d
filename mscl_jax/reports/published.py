"""The papers' own figures, and how a run differs from the one that a figure came from."""

import dataclasses
import functools
import json
from pathlib import Path
from typing import Any

from mscl_jax.reports.study import Runs, Study

# Settings of a method that the papers never varied.
_AS_PUBLISHED = {
    "scl.temperature": 0.2,
    "scl.detach_batch": "with_memory",
    "scl.scale_by_temperature": True,
    "scl.momentum": 0,
    "scl.memory_warmup": 0,
    "scl.mask_copies": False,
    "objectives": "[]",
    "averaging.kind": "none",
    "encoder.pooling": "first",
    "train.probe_fraction": 0,
    "train.layer_decay": 1,
    "data.validation_domain": "",
    "soup": 0,
}


@dataclasses.dataclass(frozen=True)
class Published:
    source: str
    scores: dict[str, tuple[float, float | None]]  # By lower-cased domain: mean and deviation.
    differences: list[str]


@functools.cache
def published_tables() -> list[dict[str, Any]]:
    return json.loads(Path(__file__).with_name("published.json").read_text())


def find_published(study: Study, runs: Runs) -> Published | None:
    """The same method on the same task, with the same encoder if the paper has it."""
    settings = runs[0].settings
    row = settings["method"]
    row += f" {settings['scl.memory_size']}" if row == "scl_memory" else ""
    tables = [
        table
        for table in published_tables()
        if row in table["rows"]
        and table["metric"] == study.metric
        and all(
            settings[field] == value for field, value in (table["task"] | _AS_PUBLISHED).items()
        )
    ]
    if not tables:
        return None
    encoder = settings["encoder.name"].rstrip("/").rpartition("/")[2]
    table = max(tables, key=lambda table: table["encoder"] == encoder)

    def differs(fields: dict[str, Any]) -> bool:
        return any(run.settings[field] != value for run in runs for field, value in fields.items())

    batch_size = table["budget"].get("train.batch_size", settings["train.batch_size"])
    if "train.batch_size" in study.fields and settings["train.batch_size"] != batch_size:
        return None  # Under the paper's own batch size is enough.
    own_data = {"data.sources": "", "data.include_title": False, "data.validation_size": 0}
    own_data |= table["data"]
    is_test_split = study.test_split_only or settings["data.test_split_only"]
    is_other_part = table["is_test_split"] != is_test_split
    differences = {
        "encoder": table["encoder"] != encoder,
        "budget": differs(table["budget"] | {"train.max_steps": 0}),
        "data": differs(own_data) or is_other_part or not table["has_same_split"],
    }
    scores = {
        domain.lower(): (figures[0] / 100, figures[1] / 100 if figures[1:] else None)
        for domain, figures in zip(table["domains"], table["rows"][row], strict=True)
    }
    source = f"{table['source']}, {table['encoder']}"
    return Published(source, scores, [name for name, found in differences.items() if found])
