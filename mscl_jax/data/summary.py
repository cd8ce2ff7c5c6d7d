"""What a user should know of the data before training on it."""

import collections
import operator
from typing import Any, TypedDict

import numpy as np

from mscl_jax.core.errors import listed
from mscl_jax.core.progress import tracked
from mscl_jax.data.labels import Label, count_names, names_in
from mscl_jax.data.splits import SeenCounts, Splits
from mscl_jax.data.texts import Text, text_key
from mscl_jax.data.tokenizers import Tokenizer

_MEASURED_TEXTS = 2000  # Of each domain, for the share that is cut.
_FEW_TEXTS = 200  # And for the share of unknown tokens.
_MOST_CONFLICTS, _QUOTED_CHARACTERS = 1000, 80


class Conflict(TypedDict):
    """A text that has two labels."""

    text: str
    labels: list[str]
    places: list[str]


class Summary(TypedDict):
    domains: dict[str, Any]  # Each one's counts by part and by label, and some shares.
    duplicates: dict[str, int]
    conflicts: list[Conflict]  # The first of the duplicates that have another label.
    labels_only_in_targets: list[str]


def summarise(splits: Splits, tokenizer: Tokenizer) -> Summary:
    parts = {
        "train": splits.train,
        "validation": splits.validation,
        "source_test": splits.source_test,
        "target": splits.targets,
    }
    domains: dict[str, Any] = {}
    # For each distinct text, the first part, domain, label and place that it was seen with.
    first: dict[bytes, tuple[str, str, Label, Any]] = {}
    conflicts: list[Conflict] = []
    repeats = dict.fromkeys(["all", "across_splits", "across_domains", "with_another_label"], 0)
    for part, examples in parts.items():
        for domain, rows in examples.by_domain().items():
            entry = domains.setdefault(domain, {"parts": {}, "labels": collections.Counter()})
            entry["parts"][part] = len(rows)
            entry["labels"].update(count_names(rows.labels))
            if "truncated" not in entry:
                sample = np.random.default_rng(0).permutation(rows.texts)[:_MEASURED_TEXTS]
                entry["truncated"] = tokenizer.share_truncated(sample)
                entry["unknown"] = tokenizer.share_unknown(sample[:_FEW_TEXTS])
            each = zip(rows.texts, rows.labels, rows.places, strict=True)
            for text, label, place in tracked(each, "Looking for copies in", len(rows)):
                here = part, domain, label, place or domain
                if (earlier := first.setdefault(text_key(text), here)) is here:
                    continue
                differences = [True, *map(operator.ne, earlier[:3], here[:3])]
                for name, differs in zip(repeats, differences, strict=True):
                    repeats[name] += differs
                if earlier[2] != label and len(conflicts) < _MOST_CONFLICTS:
                    conflicts.append(_conflict(text, earlier[2:], here[2:]))
    return {
        "domains": domains,
        "duplicates": repeats,
        "conflicts": conflicts,
        "labels_only_in_targets": sorted(
            set(count_names((splits.targets + splits.source_test).labels)) - set(splits.task.labels)
        ),
    }


def describe_seen(counts: SeenCounts) -> list[str]:
    """A sentence for each held-out part that has lost rows to `Splits.unseen`."""
    words = {"validation": "validation", "source_test": "test", "targets": "target"}
    return [
        f"{sum(by_domain.values())} {words[part]} rows enter no score, since the model has met "
        f"their texts: {listed([f'{count} of {name}' for name, count in by_domain.items()], 5)}."
        for part, by_domain in counts.items()
    ]


def _conflict(text: Text, *rows: tuple[Label, Any]) -> Conflict:
    def valid(value: Any) -> str:
        return str(value).encode(errors="replace").decode()  # It may hold undecodable bytes.

    return {
        "text": valid(" ".join(str(text)[:_QUOTED_CHARACTERS].split())),
        "labels": [", ".join(names_in(label)) for label, _ in rows],
        "places": [valid(place) for _, place in rows],
    }
