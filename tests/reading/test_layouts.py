"""Files that need no script: their names, their columns and their damaged lines."""

import bz2
import json

import pyarrow
import pytest

from mscl_jax.core.errors import UserError
from tests.reading.files import logged, rows, write
from tests.reading.test_tables import workbook

TRAIN, DEV, TEST = ("all", "train"), ("all", "validation"), ("all", "test")


def namings(root, names, pattern="", **options):
    write(root, {name: f"text,label\n{name},x\n" for name in names})
    return {text: (domain, split) for text, _, domain, split in rows(root / pattern, **options)}


@pytest.mark.parametrize(
    "expected",
    [
        {
            "train-00000-of-00002.csv": TRAIN,
            "train-00001-of-00002.csv": TRAIN,
            "validation-00000-of-00001-0a1b2c3d4e5f6a7b.csv": DEV,
        },
        {"train-00000-of-00001-0c9f21.csv": TRAIN, "test-00000-of-00001-5d10ab.csv": TEST},
        {"top-10-of-2023.csv": ("top-10-of-2023", ""), "1_of_5_stars.csv": ("1_of_5_stars", "")},
        {"train_1.csv": TRAIN, "train_2.csv": TRAIN, "test_1.csv": TEST},
        {"train.part1.csv": TRAIN, "train.part2.csv": TRAIN, "test.csv": TEST},
        {"train1.csv": TRAIN, "train2.csv": TRAIN, "dev.csv": DEV},
        {"TrainSet.csv": TRAIN, "TestSet.csv": TEST},
        {"mail_train_v2.csv": ("mail_v2", "train"), "mail_test_v2.csv": ("mail_v2", "test")},
        {"data/train-00000-of-00001.csv": TRAIN, "data/test-00000-of-00001.csv": TEST},
        {"en/train/0000.csv": ("en", "train"), "de/test/0000.csv": ("de", "test")},
        {"news-0-of-2.csv": ("news", ""), "news-1-of-2.csv": ("news", ""), "b.csv": ("b", "")},
        {"part-00000-ab12.csv": ("all", ""), "part-00001-ab12.csv": ("all", "")},
        {f"{s}_{year}.csv": (year, s) for s in ["train", "test"] for year in ["2019", "2020"]},
        {"2019.csv": ("2019", ""), "contest.csv": ("contest", ""), "trains.csv": ("trains", "")},
    ],
)
def test_names_of_files_give_domains_and_splits(expected, tmp_path):
    assert namings(tmp_path, expected) == expected


@pytest.mark.parametrize("domain", ["test_hard", "holdout", "eval"])
def test_a_file_that_sounds_held_out_trains_only_when_named(domain, tmp_path):
    names = ["train.csv", f"{domain}.csv"]
    with pytest.raises(UserError, match=f"{domain}.csv sounds held out"):
        namings(tmp_path, names)
    for options in [{"target": domain}, {"sources": f"all,{domain}"}, {"sources": "all"}]:
        assert namings(tmp_path, names, **options)[names[1]] == (domain, "")


@pytest.mark.parametrize(
    ("names", "options"),
    [
        (["data.csv", "holdout.csv"], {}),
        (["a.csv", "b.csv", "unseen.csv"], {"validation_domain": "b"}),
        (["train/x/1.txt", "held_out/x/1.txt"], {}),
    ],
)
def test_nothing_that_sounds_held_out_trains_unasked(names, options, tmp_path):
    with pytest.raises(UserError, match="sounds held out"):
        namings(tmp_path, names, **options)


@pytest.mark.parametrize("pattern", ["", "*/*.csv", "data", "data/train-00000-of-00002.csv"])
def test_a_missing_shard_stops_the_run(pattern, tmp_path):
    with pytest.raises(UserError, match=r"Only 1 of the 2 shards of .*train\*"):
        namings(tmp_path, ["data/train-00000-of-00002.csv"], pattern)


@pytest.mark.parametrize(
    "names", [["a.csv", "b.txt"], ["a.csv", "b.xls"], ["a/train.tsv", "a/more.csv"]]
)
def test_labelled_rows_are_not_left_unread(names, tmp_path):
    for pattern in ["", "*"]:
        if pattern and "/" in names[0]:
            continue  # A pattern reads both.
        with pytest.raises(UserError, match=f"{names[1]} looks like data"):
            namings(tmp_path, names, pattern)


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        (
            "*/*coded.csv",
            {"1_fire/1_fire-coded.csv": "1_fire", "2_fire/2_fire-coded.csv": "2_fire"},
        ),
        ("posts_*_v1.csv", {"posts_cars_v1.csv": "cars", "posts_city_bus_v1.csv": "city_bus"}),
        ("*/in/*.tsv", {"de/in/a.tsv": "de/a", "de/in/b.tsv": "de/b", "fr/in/a.tsv": "fr/a"}),
        ("**/rows.txt", {"x/a/rows.txt": "a", "x/b/c/rows.txt": "b/c"}),
        ("o*.csv", {"only.csv": "all"}),
        ("posts [1].csv", {"posts [1].csv": "all"}),
    ],
)
def test_a_glob_names_domains_by_what_differs(pattern, expected, tmp_path):
    write(tmp_path, dict.fromkeys(["1_fire/ids.csv", "1_fire/~$coded.csv", "README.md"], "id\n1"))
    found = namings(tmp_path, expected, pattern)
    assert found == {name: (domain, "") for name, domain in expected.items()}


def test_a_glob_keeps_splits_and_must_match(tmp_path):
    expected = {f"{d}/{d}_{s}.csv": (d, s) for d in ["fire", "flood"] for s in ["train", "test"]}
    assert namings(tmp_path, expected, "*/*.csv") == namings(tmp_path, expected, "f*") == expected
    with pytest.raises(UserError, match="matches no file"):
        rows(tmp_path / "*.tsv")


@pytest.mark.parametrize(
    "content",
    [
        '1,"late, again"\n0,on time\n',
        "\ufeff1;late, again\r\n0;on time\r\n",
        "sep=;\n1,0;late, again\n0,0;on time\n",
        'Parcels,\n\n1,"late, again"\n0,on time\n',
        "1\tlate, again\n0\ton time\n".encode("utf-16"),
        'class,tweet\n1,"late, again"\n0,on time\n',
        '0,1\n1,"late, again"\n0,on time\n',
        ',0,1\n0,1,"late, again"\n1,0,on time\n',
        '[[1, "late, again"], [0, "on time"]]',
        workbook(a=[[1, "late, again"], [0, "on time", "a note"]]),
    ],
)
def test_columns_by_position(content, tmp_path):
    found = rows(write(tmp_path, {"a": content}) / "a", label_column="0", text_column="1")
    assert [row[:2] for row in found] == [("late, again", "1"), ("on time", "0")]


def test_a_first_row_that_may_be_a_header_or_lacks_its_label_is_named(tmp_path):
    options = {"label_column": "0", "text_column": "1"}
    with pytest.raises(UserError, match="line 1: no later row has the label 'mood'"):
        rows(write(tmp_path, {"a.csv": "mood,words\n1,a\n0,b\n1,c\n"}), **options)
    with pytest.raises(UserError, match="line 1: the label is empty"):
        rows(write(tmp_path, {"a.csv": ",a\n0,b\n"}), **options)


def test_text_columns_are_joined_in_the_order_given(tmp_path):
    path = write(tmp_path, {"a.csv": "body,label,Subject\nIt broke.,x,Help\nThanks,y,\n"})
    for columns in ["subject, body", "2,0"]:
        assert [row[0] for row in rows(path, text_column=columns)] == ["Help\nIt broke.", "Thanks"]
    with pytest.raises(UserError, match="no column named 'title'"):
        rows(path, text_column="title,body")


def test_fasttext_files(tmp_path):
    files = {
        "mail.train": "__label__spam Win, now\r\n\r\nSee you __label__ham\r\n".encode("utf-16"),
        "mail.valid.bz2": bz2.compress(b'"__label__ham"\t"a ""b"""\n'),
        "README.txt": "Lines begin with a label.",
    }
    assert rows(write(tmp_path, files)) == [
        ("Win, now", "spam", "mail", "train"),
        ("See you", "ham", "mail", "train"),
        ('a "b"', "ham", "mail", "validation"),
    ]
    with pytest.raises(UserError, match=r"line 1: .*data\.multi_label"):
        rows(write(tmp_path, {"two.txt": "__label__a __label__b text"}) / "two.txt")


def saved_split(split, *shards):
    files = {}
    for number, labels in enumerate(shards):
        table, sink = (
            pyarrow.table({"text": [split] * len(labels), "label": labels}),
            pyarrow.BufferOutputStream(),
        )
        with pyarrow.ipc.new_stream(sink, table.schema) as writer:
            writer.write_table(table)
        files[f"data-{number}-of-{len(shards)}.arrow"] = sink.getvalue().to_pybytes()
    features = {"label": {"names": ["calm", "angry"], "_type": "ClassLabel"}}
    files |= {
        "state.json": json.dumps({"_data_files": [{"filename": name} for name in files]}),
        "dataset_info.json": json.dumps({"features": features}),
        "cache-1f.arrow": "not data",
    }
    return {f"{split}/{name}": content for name, content in files.items()}


def test_a_saved_dataset_has_its_class_names_and_splits(tmp_path):
    files = saved_split("train", [1, 0], [1]) | saved_split("dev", [0]) | saved_split("test", [-1])
    write(tmp_path, files | {"dataset_dict.json": '{"splits": ["train", "dev", "test"]}'})
    labels = ["angry", "calm", "angry"]
    assert rows(tmp_path) == [
        *(("train", label, *TRAIN) for label in labels),
        ("dev", "calm", *DEV),
    ]
    assert rows(tmp_path / "train") == [("train", label, "all", "") for label in labels]
    (tmp_path / "train" / "data-1-of-2.arrow").unlink()
    with pytest.raises(UserError, match="missing from its dataset"):
        rows(tmp_path)


@pytest.mark.parametrize(
    ("name", "content", "lines"),
    [
        ("a.csv", 'text,label\n"open,x\none,x\na,b,c\nshort\n"two",y\nblank,\n', [2, 4, 5, 7]),
        ("a.tsv", "text\tlabel\none\tx\na\tb\tc\ntwo\ty\nbad\t#REF!\n", [3, 5]),
        ("a.jsonl", '{"te\n{"text":"one","label":"x"}\n3\n{"text":"two","label":"y"}', [1, 3]),
        ("a.txt", "__label__x one\nstray\n__label__y two\n", [2]),
    ],
)
def test_damaged_lines_are_skipped_and_listed_only_on_request(name, content, lines, tmp_path):
    path = write(tmp_path, {name: content}) / name
    with pytest.raises(UserError, match=r"data\.skip_damaged_lines"):
        rows(path)
    with logged() as log:
        found = rows(path, skip_damaged_lines=True)
    assert [row[:2] for row in found] == [("one", "x"), ("two", "y")]
    heading, *listed = log.getvalue().splitlines()
    assert f"skipped {len(lines)} damaged lines" in heading
    assert [line.split(":")[0].strip() for line in listed] == [f"line {n}" for n in lines]
