import collections

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mscl_jax.core.errors import UserError
from mscl_jax.data.config import DataConfig
from mscl_jax.data.examples import Example, Examples
from mscl_jax.data.split_checks import check_splits
from mscl_jax.data.splits import make_splits
from mscl_jax.reading.loading import load_examples
from tests.reading.files import logged


def grid(count, domains="abc", split=""):
    return [
        Example(f"{domain} {label} {split} {index}", label, domain, split)
        for domain in domains
        for label in "xy"
        for index in range(count)
    ]


def split(rows, **settings):
    return make_splits(Examples.of(rows), DataConfig(**{"target": "c"} | settings))


def strata(examples):
    return collections.Counter(zip(examples.domains, examples.labels, strict=True))


@given(seed=st.integers(0, 999))
def test_splits_are_stratified_keep_copies_together_and_ignore_row_order(seed):
    rng, rows = np.random.default_rng(seed), grid(50)
    for row in rng.choice(len(rows), 40, replace=False):
        rows[row] = rows[row]._replace(text=f"{rng.choice(['Copy', 'copy '])} {rng.integers(20)}")
    splits, shuffled = split(rows), split([rows[row] for row in rng.permutation(len(rows))])

    def normal(examples):
        return {" ".join(text.lower().split()) for text in examples.texts}

    assert not normal(splits.train) & normal(splits.validation)
    assert strata(splits.validation) == {(d, label): 10 for d in "ab" for label in "xy"}
    assert strata(splits.train) == {(d, label): 40 for d in "ab" for label in "xy"}
    assert sorted(shuffled.validation.texts) == sorted(splits.validation.texts)
    assert collections.Counter(splits.targets.splits) == {"train": 80, "test": 20}


def test_a_split_column_is_honoured():
    three_way = grid(5, "a", "train") + grid(2, "a", "validation") + grid(3, "a", "test")
    two_way = grid(5, "b", "") + grid(4, "b", "test")
    splits = split(three_way + two_way + grid(5, "c"))
    assert collections.Counter(splits.validation.domains) == {"a": 4, "b": 2}
    assert collections.Counter(splits.source_test.domains) == {"a": 6, "b": 8}

    splits = split(three_way + two_way + grid(5, "c"), borrow_test_rows=True)
    assert collections.Counter(splits.train.domains) == {"a": 10, "b": 10}
    assert collections.Counter(splits.validation.domains) == {"a": 4, "b": 8}
    assert collections.Counter(splits.source_test.domains) == {"a": 6}


def test_a_copy_of_another_domains_validation_text_leaves_the_rest_of_a_split_alone():
    given = grid(5, "a", "train") + grid(2, "a", "validation")
    splits = split([*given, *grid(50, "bc"), given[-1]._replace(domain="b", split="")])
    assert collections.Counter(splits.validation.domains) == {"a": 4, "b": 20}
    assert given[-1].text not in splits.train.texts


def test_several_targets_and_chosen_sources():
    rows = [*grid(5, "abcd"), Example("new", "z", "d")]
    splits = split(rows, target="c, d", sources="b")
    assert (splits.task.domains, splits.task.labels) == (("b",), ("x", "y"))
    assert list(splits.targets.by_domain()) == ["c", "d"]


@pytest.mark.parametrize(
    ("rows", "settings", "message"),
    [
        (grid(5), {"target": "cc"}, "Did you mean 'c'"),
        (grid(5), {"target": "a,b,c"}, "No domain is left"),
        (grid(5), {"sources": "a,c"}, "cannot be in data.sources"),
        (grid(1), {"sources": "a"}, "validation"),
        ([row for row in grid(5) if row.label == "x"], {}, "two labels"),
    ],
)
def test_impossible_splits_are_refused(rows, settings, message):
    with pytest.raises(UserError, match=message):
        split(rows, **settings)


def rare(count, domains="ab", label="z"):
    return [Example(f"rare {d} {n}", label, d) for d in domains for n in range(count)]


@pytest.mark.parametrize(
    ("count", "domains", "held_out"), [(2, "a", 1), (1, "ab", 1), (4, "abde", 2)]
)
def test_a_rare_label_reaches_validation_and_moves_nothing_else(count, domains, held_out):
    common, settings = grid(50, "abcde"), {"validation_fraction": 0.1}
    splits = split(common + rare(count, domains), **settings)
    is_rare = splits.validation.labels == "z"
    assert is_rare.sum() == held_out
    assert (splits.train.labels == "z").sum() == count * len(domains) - held_out
    assert [*splits.validation.texts[~is_rare]] == [*split(common, **settings).validation.texts]
    assert (
        "z" in split(common + rare(count, domains), validation_size=5, **settings).validation.labels
    )


def test_a_label_with_one_text_trains_and_is_named():
    splits = split(grid(20) + rare(1, "a") * 2)
    with logged() as log:
        check_splits(splits, DataConfig())
    assert (splits.train.labels == "z").sum() == 2
    assert "No validation row has the labels ['z']" in log.getvalue()


def test_a_long_tail_of_labels_keeps_its_training_rows():
    tail = [Example(f"{label} {n}", label, "a") for label in "klmnopqrst" for n in range(2)]
    assert set(split(grid(20) + tail).validation.labels) == {"x", "y"}


def test_training_rows_alone_are_split():
    assert len(split(grid(10, "a", "train"), target="").validation) == 4


@pytest.mark.parametrize(
    ("label", "message"), [("x", "All 12 rows .* the label 'x'"), ("7", "no training row has")]
)
def test_a_test_split_that_cannot_select_a_model_is_refused(label, message):
    tested = [row._replace(label=label) for row in grid(6, "a", "test")]
    with pytest.raises(UserError, match=message):
        rows = grid(9, "a", "train") + tested
        check_splits(split(rows, target="", borrow_test_rows=True), DataConfig())


def test_a_label_that_only_test_rows_have_is_named():
    rows = [*grid(9, "a", "train"), *grid(3, "a", "test"), Example("new", "z", "a", "test")]
    with logged() as log:
        check_splits(split(rows, target="", borrow_test_rows=True), DataConfig())
    assert "No training row has the labels ['z']" in log.getvalue()
    assert "z" not in split(rows, target="").task.labels


def test_validation_and_targets_can_be_cut_down_without_touching_training(reviews):
    config = DataConfig(path=str(reviews), target="toys")
    whole = make_splits(examples := load_examples(config), config)
    config.validation_size, config.test_split_only = 6, True
    cut = make_splits(examples, config)
    assert list(cut.train.texts) == list(whole.train.texts)
    assert (
        len(cut.validation)
        == len({*zip(cut.validation.domains, cut.validation.labels, strict=True)})
        == 6
    )
    assert set(cut.validation.texts) < set(whole.validation.texts)
    assert list(cut.targets.texts) == list(whole.targets.texts[whole.targets.splits == "test"])
