"""The papers' own figures, and how a run differs from the one that a figure came from."""

import dataclasses
import functools
import json
from pathlib import Path
from typing import Any

from mscl_jax.models.cards import METRIC_WORDS
from mscl_jax.networks.tasks.base import metric_of
from mscl_jax.studies.reports.study import Runs, Study
from mscl_jax.studies.sweeps.records import RunRecord

# Settings of a method that the papers never varied.
_AS_PUBLISHED = {
    "scl.temperature": 0.2,
    "scl.detach_batch": "with_memory",
    "scl.scale_by_temperature": True,
    "scl.momentum": 0,
    "scl.across_domains": False,
    "scl.memory_warmup": 0,
    "objectives": "",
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
    is_test_split: bool  # If not, the figures are over whole domains.


@functools.cache
def published_tables() -> list[dict[str, Any]]:
    return json.loads(Path(__file__).with_name("published.json").read_text())


def find_published(study: Study, runs: Runs) -> Published | None:
    """The same method on the same task, with the same encoder if the paper has it."""
    settings = runs[0].settings
    row = settings["method"]
    if row.startswith("scl") and settings["scl.mask_copies"]:
        return None
    row += f" {settings['scl.memory_size']}" if row == "scl_memory" else ""

    def tables_for(task: dict[str, Any]) -> list[dict[str, Any]]:
        return [
            table
            for table in published_tables()
            if row in table["rows"]
            and table["metric"] == study.metric
            and (table["task"] | _AS_PUBLISHED).items() <= task.items()
        ]

    tables = tables_for(settings) or tables_for(settings | {"data.train_size": 0})
    if not tables:
        return None
    encoder = settings["encoder.name"].rstrip("/").rpartition("/")[2]
    table = max(tables, key=lambda table: table["encoder"] == encoder)

    def differs(fields: dict[str, Any]) -> bool:
        return any(run.settings[field] != value for run in runs for field, value in fields.items())

    batch_size = table["budget"].get("train.batch_size", settings["train.batch_size"])
    if "train.batch_size" in study.fields and settings["train.batch_size"] != batch_size:
        return None  # Under the paper's own batch size is enough.
    papers_data = {"data.sources": "", "data.include_title": False, "data.validation_size": 0}
    papers_data |= table["data"]
    is_test_split = study.test_split_only or settings["data.test_split_only"]
    is_other_part = table["is_test_split"] != is_test_split
    differences = {
        "encoder": table["encoder"] != encoder,
        "training rows": table["task"]["data.train_size"] != settings["data.train_size"],
        "budget": differs(table["budget"] | {"train.max_steps": 0}),
        "data": differs(papers_data) or is_other_part or not table["has_same_split"],
    }
    scores = {
        domain.lower(): (figures[0] / 100, figures[1] / 100 if figures[1:] else None)
        for domain, figures in zip(table["domains"], table["rows"][row], strict=True)
    }
    source = f"{table['source']}, {table['encoder']}"
    differing = [name for name, found in differences.items() if found]
    return Published(source, scores, differing, table["is_test_split"])


def beside_published(run: RunRecord) -> list[str]:
    """For each target that a paper has: our score on the same part of it, and the paper's."""
    lines = []
    for metric, words in METRIC_WORDS.items():
        if not (found := find_published(Study([run], metric, False), [run])):
            continue
        study = Study([run], metric, found.is_test_split)
        published = find_published(study, [run]) or found
        for domain, whole in run.finished["targets"].items():
            ours = whole["test_split"] if published.is_test_split else whole
            if ours and (theirs := published.scores.get(domain.lower())):
                part = "the test split" if published.is_test_split else "all"
                aside = f" This run differs from theirs in {' and '.join(published.differences)}."
                lines.append(
                    f"On {part} of {domain} ({ours['n']} texts): {words} "
                    f"{metric_of(ours, metric):.1%} here, and {theirs[0]:.1%} in "
                    f"{published.source}.{aside if published.differences else ''}"
                )
    return lines
