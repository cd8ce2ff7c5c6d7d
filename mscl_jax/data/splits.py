"""Divides examples into sources and targets, and the sources into training and validation."""

import collections
import dataclasses
import logging
from collections.abc import Container, Iterable
from typing import Self

import numpy as np

from mscl_jax.core.errors import require, unknown
from mscl_jax.core.progress import tracked
from mscl_jax.core.task_spec import TaskSpec
from mscl_jax.data.config import DataConfig
from mscl_jax.data.examples import Examples
from mscl_jax.data.labels import count_names, rarest_labels
from mscl_jax.data.protocols import choose_domains
from mscl_jax.data.texts import copy_key, text_key

_logger = logging.getLogger(__name__)

# For each domain and label: each distinct text's hash and the rows that hold it, in hash order.
Strata = dict[tuple[str, str], dict[bytes, list[int]]]
_FEW_LABELS = 10  # Among so few, a label that validation lacks takes much of the score with it.


# A stored run keeps the version that it began with. Version 2 holds out rows of rare labels, and
# version 3 rows of small groups too, takes no class from test rows, and validates on no copy of a
# training text.
SPLIT_VERSION = 3
_SCORED_PARTS = ("validation", "source_test", "targets")
SeenCounts = dict[str, dict[str, int]]  # By part, and then by domain.


@dataclasses.dataclass(frozen=True)
class Splits:
    """Only `targets` depends on the target domains' texts and labels."""

    task: TaskSpec
    domains: list[str]  # Sources and targets.
    train: Examples
    validation: Examples
    source_test: Examples  # Source rows that neither train nor select; often none.
    targets: Examples
    version: int = SPLIT_VERSION
    seen_texts: SeenCounts = dataclasses.field(default_factory=dict)  # What `unseen` took out.

    @classmethod
    def of(cls, train: Examples, validation: Examples, labels: Iterable[str] = ()) -> Self:
        """With no rows to test on. By default the classes are those that the rows have."""
        names = sorted(labels or count_names((train + validation).labels))
        domains, none = sorted(set(train.domains)), Examples.of([])
        return cls(TaskSpec(tuple(names), tuple(domains)), domains, train, validation, none, none)

    def unseen(self, learned: Container[bytes] = ()) -> "Splits":
        """Without the held-out rows whose texts the model will have met.

        `learned` has the `copy_key` of each text that it knows besides, through another model.
        """
        met = set(map(copy_key, self.train.texts))
        parts, seen_texts = {}, dict(self.seen_texts)
        for name in _SCORED_PARTS:
            rows, keys = getattr(self, name), list(map(copy_key, getattr(self, name).texts))
            is_seen = np.array([key in met or key in learned for key in keys], bool)
            if name == "validation":
                is_seen &= self.version >= 3
                met.update(keys)  # They select the model, so they are no test of it.
            parts[name] = rows[~is_seen]
            if is_seen.any():
                seen_texts[name] = dict(collections.Counter(sorted(rows.domains[is_seen])))
        require(
            len(parts["validation"]) > 0 or not len(self.validation),
            f"All {len(self.validation)} validation texts are trained on, by this model or by one "
            "that it learns from, so they cannot select it. Add rows with other texts.",
        )
        return dataclasses.replace(self, **parts, seen_texts=seen_texts)


def make_splits(
    examples: Examples, config: DataConfig, adapts: bool = False, version: int = SPLIT_VERSION
) -> Splits:
    """If the run `adapts` to the targets' training texts, their labels do not pick those.

    Score only what `Splits.unseen` keeps.
    """
    source_names, target_names = choose_domains(set(examples.domains), config)
    sources = examples.in_domains(source_names)
    train, validation, source_test = _split_sources(sources, config, version)
    if config.validation_domain:
        train, validation, source_test = _leave_out(train, validation, source_test, config)
    # Every fold has the same classes. Otherwise a test row does not even add one.
    tested = source_test.labels if config.folds or version < 3 else source_test.labels[:0]
    labels = sorted(count_names({*train.labels, *validation.labels, *tested}))
    train = _sample(train, _train_size(len(train), config), salt=f"{config.sample_seed} ")
    size = config.validation_size or len(validation)
    keeps_labels = _minds_rare_labels(config, version) and len(labels) <= _FEW_LABELS
    validation = _sample(validation, size, "validation ", keeps_labels)
    require(
        len(set(train.labels)) > 1,
        f"Training needs two labels or more, and every row has {sorted(count_names(train.labels))}."
        + " A list must name its labels, and not mark each with 1 or 0." * config.multi_label,
    )
    require(
        len(validation) > 0,
        "No source rows are left for validation, since each label needs its text for training. "
        "Add rows, or mark some as validation in the split column.",
    )
    task = TaskSpec(tuple(labels), tuple(sorted(set(train.domains))))
    targets = examples.in_domains(target_names)
    seen = dataclasses.replace(targets, labels=np.full(len(targets), "")) if adapts else targets
    splits = _assign_splits(seen, config.validation_fraction).splits
    targets = dataclasses.replace(targets, splits=splits)
    if config.test_split_only:
        targets = _test_rows(targets, adapts)
    if config.test_size:
        source_test, targets = (_blind_sample(p, config.test_size) for p in [source_test, targets])
    domains = source_names + target_names
    return Splits(task, domains, train, validation, source_test, targets, version)


def _split_sources(
    sources: Examples, config: DataConfig, version: int
) -> tuple[Examples, Examples, Examples]:
    is_test = sources.splits == "test"
    if config.borrow_test_rows or not is_test.any():
        return _divide(sources, config, version)
    tests, rest = sources[is_test], sources[~is_test]
    require(len(rest) > 0, "Every source row is marked as a test row. Mark some as train.")
    # A domain with training and test rows alone gives some of the former to validation.
    lacking = set(tests.domains) - set(rest.domains[rest.splits == "validation"])
    is_open = np.array([domain in lacking for domain in rest.domains], bool)
    rest = dataclasses.replace(rest, splits=np.where(is_open, "", rest.splits))
    train, validation, source_test = _divide(rest, config, version)
    if config.folds:
        _logger.warning("Cross-validation leaves aside the sources' %d test rows.", len(tests))
        return train, validation, source_test
    return train, validation, source_test + tests


def _divide(
    sources: Examples, config: DataConfig, version: int
) -> tuple[Examples, Examples, Examples]:
    in_fold = np.zeros(len(sources), bool)
    if config.folds:
        in_fold = _fold_numbers(sources, config.folds) == config.fold
    # A training file alone says nothing of which rows should validate.
    if config.folds or (all(sources.splits == "train") and not config.validation_domain):
        sources = dataclasses.replace(sources, splits=np.full(len(sources), "", object))
    splits = np.full(len(sources), "test", object)
    splits[~in_fold] = _assign_splits(sources[~in_fold], config.validation_fraction).splits
    # What a domain holds out selects the model, unless it has validation rows for that.
    validated = set(sources.domains[splits == "validation"])
    selects = np.array([domain not in validated for domain in sources.domains], bool)
    splits[selects & (splits == "test") & ~in_fold] = "validation"
    if not config.validation_domain:
        if version >= 3:
            splits[_rows_of_small_groups(sources, splits, config)] = "validation"
        if _minds_rare_labels(config, version):
            splits[_rare_rows(sources, splits, config)] = "validation"
    return sources[splits == "train"], sources[splits == "validation"], sources[splits == "test"]


def _minds_rare_labels(config: DataConfig, version: int) -> bool:
    return version >= 2 and not config.multi_label


def _movable(sources: Examples, splits: np.ndarray) -> list[list[int]]:
    """The rows of each training text that the data lets us hold out, in hash order."""
    copies: dict[bytes, list[int]] = collections.defaultdict(list)
    for row in np.flatnonzero(splits == "train").tolist():
        copies[text_key(sources.texts[row])].append(row)
    # A domain that has held-out rows of its own keeps all of its training rows.
    fixed = set(sources.domains[(sources.splits == "validation") | (sources.splits == "test")])
    return [
        rows
        for _, rows in sorted(copies.items())
        if all(not sources.splits[row] and sources.domains[row] not in fixed for row in rows)
    ]


def _rows_of_small_groups(sources: Examples, splits: np.ndarray, config: DataConfig) -> list[int]:
    """More to hold out, if the share of each domain and label rounded away most of the whole."""
    held = int((splits == "validation").sum())
    wanted = max(round(config.validation_fraction * (sources.splits == "").sum()), 1)
    if 2 * held >= wanted:
        return []
    labels, is_training = rarest_labels(sources.labels), splits == "train"
    sizes, texts_before = collections.Counter(labels[is_training]), collections.Counter[str]()
    ranked = []
    for rows in _movable(sources, splits):
        ranked.append(((texts_before[label := labels[rows[0]]] + 0.5) / sizes[label], rows))
        texts_before[label] += 1
    # Labels give in step with their sizes, and each keeps a row to train on.
    left = sizes.copy()
    moved: list[int] = []
    for _, rows in sorted(ranked, key=lambda pair: pair[0]):
        if held + len(moved) >= wanted:
            break
        taken = collections.Counter(labels[rows])
        if all(count < left[name] for name, count in taken.items()):
            moved += rows
            left.subtract(taken)
    return moved


def _rare_rows(sources: Examples, splits: np.ndarray, config: DataConfig) -> list[int]:
    """Training rows to hold out for the labels whose share rounded to nothing in every domain."""
    present, is_training = set(sources.labels[splits == "validation"]), splits == "train"
    left = collections.Counter(sources.labels[is_training])
    if not present or not (absent := sorted(set(left) - present)):
        return []
    movable: dict[str, list[list[int]]] = collections.defaultdict(list)
    for rows in _movable(sources, splits):
        movable[min(sources.labels[rows])].append(rows)
    moved: list[int] = []
    for label in absent:
        matters = len(left) <= _FEW_LABELS or label == config.positive_label
        wanted = max(round(config.validation_fraction * left[label]), matters)
        for rows in movable[label]:
            taken = collections.Counter(sources.labels[rows])
            if wanted > 0 and all(count < left[name] for name, count in taken.items()):
                moved += rows
                left.subtract(taken)
                wanted -= taken[label]
    return moved


def _leave_out(
    train: Examples, validation: Examples, source_test: Examples, config: DataConfig
) -> tuple[Examples, Examples, Examples]:
    """The other sources keep their training rows, and their validation rows become test rows."""
    name, usable = config.validation_domain, train + validation
    if name not in usable.domains:
        raise unknown("source for data.validation_domain", name, set(usable.domains))
    others = set(train.domains) - {name}
    require(bool(others), f"Leaving {name} out for validation leaves no source to train on.")
    unused = source_test + validation[validation.domains != name]
    return train.in_domains(others), usable.in_domains([name]), unused


def _strata(examples: Examples, rows: np.ndarray, salt: str = "") -> Strata:
    """Hash order is as good as a shuffle, and depends on no training seed and no row order."""
    strata: Strata = collections.defaultdict(dict)
    labels = rarest_labels(examples.labels)
    for row in tracked(rows.tolist(), "Splitting", len(rows)):
        copies = strata[examples.domains[row], labels[row]]
        copies.setdefault(text_key(examples.texts[row], salt), []).append(row)
    return {name: dict(sorted(copies.items())) for name, copies in sorted(strata.items())}


def _assign_splits(examples: Examples, test_fraction: float) -> Examples:
    """Fills in the splits that the data leaves open, stratified by domain and label.

    Copies of a text stay together, across domains and labels too.
    """
    splits, given = examples.splits.copy(), examples[examples.splits != ""]
    is_held_out = dict(zip(map(text_key, given.texts), given.splits != "train", strict=True))
    already_split = set(given.domains[given.splits != "train"])

    for (domain, _), copies in _strata(examples, np.flatnonzero(splits == "")).items():
        size = sum(map(len, copies.values()))
        wanted = 0 if domain in already_split else min(round(test_fraction * size), size - 1)
        wanted -= sum(len(rows) for key, rows in copies.items() if is_held_out.get(key))
        for key, rows in copies.items():
            if key not in is_held_out:
                is_held_out[key] = len(rows) <= wanted
                wanted -= len(rows) if is_held_out[key] else 0
            splits[rows] = "test" if is_held_out[key] else "train"
    return dataclasses.replace(examples, splits=splits)


def _fold_numbers(examples: Examples, folds: int) -> np.ndarray:
    """Deals each stratum's distinct texts to the folds in turn."""
    numbers = np.empty(len(examples), int)
    fold_of: dict[bytes, int] = {}
    for copies in _strata(examples, np.arange(len(examples))).values():
        for key, rows in copies.items():
            numbers[rows] = fold_of.setdefault(key, len(fold_of) % folds)
    return numbers


def _test_rows(targets: Examples, adapts: bool) -> Examples:
    require(not adapts, "A method that adapts needs the other rows. Unset data.test_split_only.")
    tested = targets[targets.splits == "test"]
    untested = sorted(set(targets.domains) - set(tested.domains))
    require(not untested, f"The targets {untested} have no test rows. Unset data.test_split_only.")
    return tested


def _train_size(available: int, config: DataConfig) -> int:
    size = config.train_size or round(config.train_fraction * available)
    require(size <= available, f"data.train_size is {size}, and there are only {available} texts.")
    return size


def _blind_sample(examples: Examples, size: int) -> Examples:
    """Their labels play no part, since a run that adapts reads these texts."""
    keys = [text_key(text, "test ").hex() for text in examples.texts]
    return examples[np.sort(np.argsort(keys, kind="stable")[:size])]


def _sample(examples: Examples, size: int, salt: str, keeps_labels: bool = False) -> Examples:
    """Keeps the mix of domains and labels. A smaller sample lies within a larger one."""
    if size >= len(examples):
        return examples
    ranked = []
    for copies in _strata(examples, np.arange(len(examples)), salt).values():
        rows = [row for group in copies.values() for row in group]
        ranked += [((place + 0.5) / len(rows), row) for place, row in enumerate(rows)]
    ranked.sort(key=lambda pair: pair[0])
    order = [row for _, row in ranked]
    if keeps_labels:
        firsts = set({examples.labels[row]: row for row in reversed(order)}.values())
        order.sort(key=lambda row: row not in firsts)
    return examples[np.array(sorted(order[:size]), int)]
