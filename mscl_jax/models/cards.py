"""A model's card: a README that says what it is for, how well it does, and how to serve it."""

import dataclasses
import enum
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self, TypedDict

from mscl_jax.core import markdown
from mscl_jax.core.errors import Damaged, listed
from mscl_jax.core.files import read_json, write_bytes, write_json
from mscl_jax.core.storage import Location
from mscl_jax.models.operating_point import OperatingPoint, describe_point
from mscl_jax.models.training_record import TrainingRecord
from mscl_jax.networks.tasks.base import Task
from mscl_jax.reading.layouts.file_names import ONLY_DOMAIN

CARD, _EVIDENCE, _FORMAT_VERSION = "README.md", "card.json", 2
METRIC_WORDS = {
    "accuracy": "accuracy",
    "macro_f1": "macro-F1",
    "micro_f1": "micro-F1",
    "positive_f1": "F1 of the positive label",
}
_MOST_NAMES = 200
_UNCHECKED = "These may flatter it: it learned from a model whose texts are not on record."


class Grouping(enum.StrEnum):
    """What was left out in turn, to make a forecast."""

    DOMAINS = enum.auto()
    CLUSTERS = enum.auto()  # Of similar texts, where the domains cannot serve.
    RANDOM = enum.auto()

    @property
    def subject(self) -> str:
        """What such a forecast is for."""
        return {
            Grouping.DOMAINS: "one new domain",
            Grouping.CLUSTERS: "another topic among texts like these",
            Grouping.RANDOM: "more texts like these",
        }[self]


class Estimate(TypedDict):
    """Of the score on new texts. The range should hold it 8 times in 10."""

    metric: str
    mean: float
    low: float
    high: float


@dataclasses.dataclass(frozen=True)
class Evidence:
    """What is known of a model on domains that it never saw. No prediction depends on it."""

    scores: dict[str, dict[str, Any]] = dataclasses.field(default_factory=dict)  # By domain.
    estimate: Estimate | None = None
    is_calibrated_on_unseen: bool = False
    saw_target_text: bool = False
    grouping: Grouping = Grouping.DOMAINS  # Behind the estimate.
    may_know_targets: bool = False
    operating_point: OperatingPoint | None = None

    def with_scores(self, results: Mapping[str, Any], learned: TrainingRecord) -> Self:
        """A domain that it has `learned` from, through another model, is not unseen."""
        scores = {
            name: {"n": row["n"], "accuracy": row["accuracy"], "macro_f1": row["macro_f1"]}
            for name, row in results["targets"].items()
            if name not in learned.domains
        }
        return dataclasses.replace(
            self,
            scores=scores,
            saw_target_text=results["saw_target_text"],
            may_know_targets=not learned.is_whole,
        )

    def without_names(self) -> Self:
        numbered = enumerate(self.scores.values(), 1)
        scores, point = {f"Target {n}": row for n, row in numbered}, self.operating_point
        point = point and {**point, "worst_domain": ""}
        return dataclasses.replace(self, scores=scores, operating_point=point)


def read_evidence(folder: Path, domains: Sequence[str]) -> Evidence:
    if not (path := folder / _EVIDENCE).exists():
        return Evidence()
    stored = read_json(path, _FORMAT_VERSION)
    if "grouping" not in stored and stored.get("estimate") and len(domains) == 1:
        # Version 1 took the clusters within a single domain for domains.
        stored |= {"grouping": Grouping.CLUSTERS, "is_calibrated_on_unseen": False}
    try:
        return Evidence(**stored)
    except TypeError as error:
        raise Damaged(f"{path} is damaged ({error}). Copy it again.") from error


def example_texts(are_pairs: bool) -> str:
    return 'texts = [("A first text.", "A second text.")]' if are_pairs else 'texts = ["A text."]'


def package_lines(are_pairs: bool) -> str:
    return (
        f'import mscl_jax\n\n{example_texts(are_pairs)}\nmodel = mscl_jax.load(".")\n'
        "probabilities = model.predict_proba(texts)\nprint(model.predict(texts))"
    )


def write_card(
    folder: Location,
    task: Task,
    domains: Sequence[str],
    evidence: Evidence,
    limits: Sequence[str],
    serving_lines: str,
    serving_notes: Sequence[str] = (),
) -> None:
    def names(values: Sequence[str]) -> str:
        return markdown.escaped(listed(values, _MOST_NAMES))

    named = [name for name in domains if name != ONLY_DOMAIN]
    how_many = "any number" if task.is_multi_label else "one"
    calibration = (
        "Its confidence was fitted on left-out domains, and may be too sure on a harder one."
        if evidence.is_calibrated_on_unseen
        else "Its confidence was not fitted on unseen domains, so it may be too sure on a new one."
    )
    others = "Other languages and other kinds of text than its sources' may get poor answers."
    sections = [
        "# A text classifier, made with mscl_jax",
        f"It gives each text {how_many} of these labels: {names(task.labels)}.",
        *([f"It has learned from texts of these source domains: {names(named)}."] if named else []),
        "## Scores on " + ("held-out" if evidence.may_know_targets else "unseen") + " domains",
        *_scores(evidence),
        *_operating_point(evidence.operating_point),
        "## Limits",
        "\n".join(f"- {markdown.escaped(line)}" for line in [*limits, calibration, others]),
        "## Serve it",
        " ".join(["Run this in the model's folder.", *serving_notes]),
        f"```python\n{serving_lines}\n```",
    ]
    write_bytes(folder / CARD, ("\n\n".join(sections) + "\n").encode(errors="replace"))
    write_json(folder / _EVIDENCE, dataclasses.asdict(evidence), _FORMAT_VERSION)


def _operating_point(point: OperatingPoint | None) -> list[str]:
    if not point:
        return []
    words = f"{describe_point(point)} The scores above were measured without that threshold."
    return ["## Operating point", markdown.escaped(words)]


def _scores(evidence: Evidence) -> list[str]:
    parts = []
    if estimate := evidence.estimate:
        parts.append(
            f"On {Grouping(evidence.grouping).subject}, its {METRIC_WORDS[estimate['metric']]} is "
            f"forecast at {estimate['mean']:.1%}. It should lie between {estimate['low']:.1%} and "
            f"{estimate['high']:.1%}, 8 times in 10."
        )
        if evidence.grouping != Grouping.DOMAINS:
            parts.append(
                "No domain could be left out, so nothing is known of texts from elsewhere."
            )
    rows = [
        f"| {markdown.escaped(name)} | {row['n']} | {row['accuracy']:.1%} | {row['macro_f1']:.1%} |"
        for name, row in evidence.scores.items()
    ]
    if rows:
        header = ["| Domain | Texts | Accuracy | Macro-F1 |", "|:--|--:|--:|--:|"]
        parts.append("\n".join(header + rows))
        if evidence.saw_target_text:
            parts.append("It saw texts of these domains, without their labels.")
        if evidence.may_know_targets:
            parts.insert(0, _UNCHECKED)
    return parts or ["None has been recorded. `mscl evaluate` scores it on a labelled table."]
