"""Labels that are not what they seem."""

import json
import re

import pytest

from mscl_jax.core.errors import UserError
from mscl_jax.reading.labels.label_lists import find_separator, listed_labels
from tests.reading.files import logged, rows, write
from tests.reading.test_tables import delimited


def table(labels):
    return delimited([[f"text {n}", label] for n, label in enumerate(labels)], ["text", "label"])


def labels_of(root, labels, **options):
    return [row[1] for row in rows(write(root, {"a.csv": table(labels)}), **options)]


@pytest.mark.parametrize(
    ("cell", "labels"),
    [
        (["late", " lost", "late"], ["late", "lost"]),
        ("['late', \"can't, won't\"]", ["late", "can't, won't"]),
        ("['late'\n 'lost']", ["late", "lost"]),
        ('["d\\u00e9j\\u00e0"]', ["déjà"]),
        ("[np.str_('late'), np.int64(3)]", ["late", "3"]),
        ("[3 12]", ["3", "12"]),
        ("('late',)", ["late"]),
        ("[late, lost]", ["late", "lost"]),
        ("[]", []),
        *[(name, None) for name in ["[deleted]", "(other)", "(0, 5]", "late|lost", "C#", 3, ""]],
    ],
)
def test_lists_of_labels_are_recognised(cell, labels):
    assert listed_labels(cell) == labels


def test_joined_labels_are_one_set_in_any_order():
    cells = ["late", "late | lost", "lost|late"]
    separator = find_separator(cells)
    assert [sorted(listed_labels(cell, separator)) for cell in cells[1:]] == [["late", "lost"]] * 2


@pytest.mark.parametrize(
    "labels",
    [
        ["['a']", "['a', 'b']"],
        ["['a']", "[]"],
        ["c", "a;b", "b;a"],
        ["a", "b", "a, b"],
        ["2", "1,0"],
        ["1,0", "0,1"],
    ],
)
def test_several_labels_are_refused_with_the_setting_for_them(labels, tmp_path):
    with pytest.raises(UserError, match=r"line \d: .*data\.multi_label"):
        labels_of(tmp_path, labels)


@pytest.mark.parametrize(
    "labels",
    [["a", "a|b"], ["a b", "b a"], ["a#b", "b#c"], [f"{n}+x" for n in "ab"] + ["a", "x"]],
)
def test_labels_that_may_be_joined_are_warned_of(labels, tmp_path):
    with logged() as log:
        assert labels_of(tmp_path, labels) == labels
    assert "data.multi_label" in log.getvalue()


@pytest.mark.parametrize(
    "labels",
    [
        ["C", "C#", "Sci/Tech", "Roads, bridges", "very good", "good"],
        ["FOOD#PRICE", "FOOD#TASTE", "WINE#PRICE"],
        ["1", "1,5", "5"],
        ["-1", "0", "1"],
    ],
)
def test_ordinary_labels_pass_in_silence(labels, tmp_path):
    with logged() as log:
        assert labels_of(tmp_path, labels) == labels
    assert "label" not in log.getvalue()


def test_one_label_in_a_list_and_decimal_commas_are_plain_labels(tmp_path):
    assert labels_of(tmp_path, ["['a']", '["b"]', "a"]) == ["a", "b", "a"]
    assert labels_of(tmp_path, ["1,0", "0,0", "2,5"]) == ["1", "0", "2,5"]
    assert labels_of(tmp_path, ["1,0", "2"], label_map="1,0:1") == ["1", "2"]


def test_a_label_map_merges_and_drops_and_shows_its_counts(tmp_path):
    labels = ["Roads, bridges", "LOC:city", "Aid", "aid", "", "Off topic", "Off topic", "2.0"]
    text = "Roads, bridges:place, LOC:city:place,Aid:aid,:none,Off topic:,2:aid"
    with logged() as log:
        found = labels_of(tmp_path, labels, label_map=text)
    assert found == ["place", "place", "aid", "aid", "none", "aid"]
    for line in ["keeps 6 of 8 rows", "'Off topic' -> dropped: 2", "'aid' now has 3"]:
        assert line in log.getvalue()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("lates:x", "Did you mean 'late'"),
        ("late=x", "no colon"),
        ("late:x,late:y", "twice"),
        ("late:,lost:", "drops every row"),
    ],
)
def test_a_faulty_label_map_is_refused(text, message, tmp_path):
    with pytest.raises(UserError, match=message):
        labels_of(tmp_path, ["late", "lost"], label_map=text)


@pytest.mark.parametrize(
    "files",
    [
        *({"test.csv": table([mark] * 3)} for mark in ["-1.0", "−1", "", "?", "Unknown", "-100"]),
        {"test.csv": "id,text\n1,a\n"},
    ],
)
def test_an_unlabelled_test_file_is_named_and_left_out(files, tmp_path):
    with logged() as log:
        found = rows(write(tmp_path, {"train.csv": table("01")} | files))
    assert [row[1] for row in found] == ["0", "1"]
    assert "test.csv" in log.getvalue() and "unlabelled" in log.getvalue()


def test_a_domain_whose_test_rows_are_unlabelled_is_split_anew(tmp_path):
    files = {"a_train": "01", "a_test": ["-1"], "b_train": "01", "b_test": ["1", "-1"], "c": ["-1"]}
    found = rows(write(tmp_path, {f"{name}.csv": table(v) for name, v in files.items()}))
    assert [row[1:] for row in found] == [
        *((label, "a", "") for label in "01"),
        ("1", "b", "test"),
        *((label, "b", "train") for label in "01"),
    ]


@pytest.mark.parametrize(
    "files",
    [
        {"train.csv": ["-1", "1"], "test.csv": ["-1"]},
        {"bad.csv": ["-1"], "fair.csv": ["0"], "good.csv": ["1"]},
        {"train.csv": "ab", "test.csv": ["a", "unknown"]},
    ],
)
def test_a_real_class_is_no_placeholder(files, tmp_path):
    found = rows(write(tmp_path, {name: table(labels) for name, labels in files.items()}))
    assert len(found) == sum(map(len, files.values()))


@pytest.mark.parametrize(
    ("labels", "mark"),
    [
        *((["late", "lost"], mark) for mark in ["-1", "?", "-", "N/A", "unlabeled", "TBD", "nan"]),
        *((["0", "1"], mark) for mark in ["-100", "NA", "None", "999"]),
        (["0", "1", "2"], "-1"),
        (["-1", "0", "1"], "?"),
        (["-2", "0", "2"], "-99"),
    ],
)
def test_a_placeholder_among_training_rows_is_dropped_or_kept_only_on_request(
    labels, mark, tmp_path
):
    with pytest.raises(UserError, match=re.escape(f"give '{mark}:' to drop them, or '{mark}:")):
        labels_of(tmp_path, [*labels, mark])
    assert labels_of(tmp_path, [*labels, mark], label_map=f"{mark}:") == labels
    assert labels_of(tmp_path, [*labels, mark], label_map=f"{mark}:{mark}") == [*labels, mark]


@pytest.mark.parametrize(
    "labels",
    [
        ["-1", "1"],
        ["-1", "0"],
        ["-1", "-0.5", "0", "0.5", "1"],
        ["-100", "0", "100"],
        ["--", "-", "+", "++"],
        ["hate", "spam", "none", "unknown"],
        [str(n) for n in range(-9, 10)],
        [str(n) for n in range(120)],
        [f"{n / 2:g}" for n in range(1, 11)] * 2,
    ],
)
def test_scales_and_numbered_classes_train(labels, tmp_path):
    assert labels_of(tmp_path, labels) == labels


@pytest.mark.parametrize(
    "labels",
    [
        [f"{n / 7 - 1:.4f}" for n in range(12)],
        [f"0.{n}" for n in range(11, 99)] * 10,
        [f"{n},{n + 13}" for n in range(30)],
        [f"{n * 3}%" for n in range(30)],
        [*(f"{n}.5" for n in range(30)), "?"],
    ],
)
def test_scores_are_refused_with_the_way_to_make_classes(labels, tmp_path):
    with pytest.raises(UserError, match=r"look like scores.*a few ranges"):
        labels_of(tmp_path, labels)


def test_codes_that_look_like_scores_can_be_kept(tmp_path):
    codes = [f"{chapter}.{section}" for chapter in range(1, 7) for section in range(1, 7)]
    assert labels_of(tmp_path, codes, label_map="1.1:1.1") == codes


@pytest.mark.parametrize(
    ("column", "values", "kept", "message"),
    [
        ("answer", ["accept", "reject", "Ignore"], 1, "1 rows have 'reject' and 1 rows have 'ig"),
        ("was_cancelled", [False, True, None], 2, "1 rows have 'true'"),
        ("annotation_status", ["approved", "rejected", "pending"], 2, "They are left out"),
        ("status", ["approved", "rejected", "pending"], 3, "read like the rest"),
        ("answer", ["Paris", "reject", "1848"], 3, ""),
    ],
)
def test_annotations_that_were_turned_down_do_not_train(column, values, kept, message, tmp_path):
    lines = [json.dumps({"text": "a", "label": "x", column: value}) for value in values]
    path = write(tmp_path, {"a.jsonl": "\n".join(lines)})
    with logged() as log:
        assert len(rows(path)) == kept
    assert message in log.getvalue()


def test_the_answers_can_be_the_labels(tmp_path):
    path = write(tmp_path, {"a.csv": "text,label,answer\na,x,accept\nb,x,reject\n"})
    assert [row[1] for row in rows(path, label_column="answer")] == ["accept", "reject"]
