"""What a user should know of the data before training on it."""

import collections
from typing import Any, TypedDict

import numpy as np

from mscl_jax.data.splits import Splits, text_key
from mscl_jax.data.tokenizers import Tokenizer

_MEASURED_TEXTS = 2000  # Of each domain, for the share that is cut.


class Summary(TypedDict):
    domains: dict[str, Any]  # Each one's counts by part and by label, and its share of cut texts.
    duplicates: dict[str, int]
    labels_only_in_targets: list[str]


def summarise(splits: Splits, tokenizer: Tokenizer) -> Summary:
    parts = {
        "train": splits.train,
        "validation": splits.validation,
        "source_test": splits.source_test,
        "target": splits.targets,
    }
    domains: dict[str, Any] = {}
    # For each distinct text, the first part, domain and label that it was seen with.
    first: dict[bytes, tuple[str, str, str]] = {}
    repeats = dict.fromkeys(["all", "across_splits", "across_domains", "with_another_label"], 0)
    for part, examples in parts.items():
        for domain, rows in examples.by_domain().items():
            entry = domains.setdefault(domain, {"parts": {}, "labels": collections.Counter()})
            entry["parts"][part] = len(rows)
            entry["labels"].update(rows.labels)
            if "truncated" not in entry:
                sample = np.random.default_rng(0).permutation(rows.texts)[:_MEASURED_TEXTS]
                entry["truncated"] = tokenizer.share_truncated(sample)
            for text, label in zip(rows.texts, rows.labels, strict=True):
                here = part, domain, label
                if (earlier := first.setdefault(text_key(text), here)) is not here:
                    differences = [True, *map(str.__ne__, earlier, here)]
                    for name, differs in zip(repeats, differences, strict=True):
                        repeats[name] += differs
    only_in_targets = sorted(set(splits.targets.labels) - set(splits.task.labels))
    return {"domains": domains, "duplicates": repeats, "labels_only_in_targets": only_in_targets}
