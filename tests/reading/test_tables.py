"""Files as people save them."""

import bz2
import csv
import gzip
import io
import json
import logging
import lzma

import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mscl_jax.core.errors import UserError
from mscl_jax.data.config import DataConfig
from mscl_jax.reading import labelled
from mscl_jax.reading.loading import load_examples
from mscl_jax.reading.tables import limits
from mscl_jax.reading.tables.reading import read_table
from mscl_jax.reading.tables.table import TableOptions

HEADER = ["text", "label", "domain"]
ROWS = [
    ['a "quoted", line\nbreak; café', "1", "NA"],
    ["null", "0", "no"],
    ["NA", "1", "None"],
    ["=1+1 – “fine”", "0", "NA"],
]


def delimited(rows=ROWS, header=HEADER, separator=",", ending="\n"):
    csv.writer(buffer := io.StringIO(), delimiter=separator, lineterminator=ending).writerows(
        [header, *rows]
    )
    return buffer.getvalue()


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
        for cell in (c for row in sheet.rows for c in row if c.data_type == "f"):
            cell.data_type = "s"
    book.save(buffer := io.BytesIO())
    return buffer.getvalue()


def feather(frame):
    frame.to_feather(buffer := io.BytesIO())
    return buffer.getvalue()


def read(path, content=None, **options):
    if content is not None:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    examples = load_examples(DataConfig(path=str(path), **options))
    return [
        list(row) for row in zip(examples.texts, examples.labels, examples.domains, strict=True)
    ]


FRAME = pd.DataFrame(ROWS, columns=HEADER).astype({"label": float})
TYPED = [[text, int(label), domain] for text, label, domain in ROWS]
VARIANTS = {
    "bom.csv": delimited().encode("utf-8-sig"),
    "utf16.txt": delimited(separator="\t", ending="\r\n").encode("utf-16"),
    "utf16_unmarked.csv": delimited().encode("utf-16-be"),
    "windows.csv": delimited(separator=";", ending="\r\n").encode("cp1252"),
    "old_mac.csv": delimited(ending="\r"),
    "title.csv": "Text\nReviews, by region\n\n" + delimited(),
    "hint.csv": "sep=;\n" + delimited(separator=";"),
    "blank_rows.csv": delimited([[], *ROWS[:2], ["", " ", ""], *ROWS[2:], [], []]),
    "header.csv": delimited(header=[" Review Text", "SENTIMENT ", "Source"]),
    "spare_columns.csv": delimited([[*row, "", ""] for row in ROWS], [*HEADER, "", ""]),
    "labels.csv": delimited([[t, f" {label}.0\xa0", f"{d} "] for t, label, d in ROWS]),
    "wrapped.csv": delimited([[*row, "x"] for row in ROWS], [*HEADER, "Notes\n(optional)"]),
    "exponents.csv": delimited([[t, f"{int(label):e}", d] for t, label, d in ROWS]),
    "joined.csv": delimited(ROWS[:2]) + "\ufeff" + delimited(ROWS[2:]),
    "index.csv.gz": gzip.compress(FRAME.to_csv().encode()),
    "unpacked.csv.gz": delimited(),
    "packed.csv": gzip.compress(delimited().encode()),
    "packed.csv.bz2": bz2.compress(delimited().encode("utf-16")),
    "columns.parquet.xz": lzma.compress(FRAME.to_parquet()),
    "columns.feather": feather(FRAME),
    "tabs.tsv": delimited(separator="\t"),
    "lines.jsonl": FRAME.to_json(orient="records", lines=True) + "\n\n",
    "lines.json.gz": gzip.compress(FRAME.to_json(orient="records", lines=True).encode("utf-16")),
    "records.json": FRAME.to_json(orient="records", indent=2),
    "columns.json": FRAME.to_json(),
    "by_index.json": FRAME.to_json(orient="index"),
    "wrapped.json": json.dumps({"version": 1, "data": FRAME.to_dict("records")}),
    "columns.parquet": FRAME.to_parquet(),
    "book.xlsx": workbook(notes=[["Exported today"]], data=[["Title"], [], HEADER, [], *TYPED]),
    "book.xlsx.gz": gzip.compress(workbook(data=[[None, *row] for row in [HEADER, *TYPED]])),
}


@pytest.mark.parametrize("name", VARIANTS)
def test_a_variant_reads_as_the_clean_file(name, tmp_path):
    assert read(tmp_path / name, VARIANTS[name]) == ROWS


@given(
    texts=st.lists(st.text('ab,;\t"\n\r\u2028\x85 é', max_size=12), min_size=1, max_size=5),
    separator=st.sampled_from(",;|"),
    encoding=st.sampled_from(["utf-8", "utf-16"]),
)
def test_any_texts_survive_a_csv_writer(texts, separator, encoding, tmp_path_factory):
    rows = [[text, "x", "y"] for text in [*texts, "x" * 200_000]]
    content = delimited(rows, separator=separator, ending="\r\n").encode(encoding)
    assert read(tmp_path_factory.getbasetemp() / "any.csv", content) == rows


@pytest.mark.parametrize(
    ("text", "encoding", "plain_rows"),
    [
        ("Größe £5", "cp1252", 20_000),
        ("Привет всем", "cp1251", 0),
        ("とても良い商品です", "cp932", 0),
        ("Zboží přišlo rozbité a už nefunguje, šťastný nejsem", "cp1250", 0),
        ("Çok güzel bir ürün, bayıldım, teşekkürler", "cp1254", 0),
        ("สินค้าดีมาก ส่งเร็ว", "cp874", 0),
        ("Очень хороший товар", "koi8-r", 0),
    ],
)
def test_a_legacy_encoding_is_read_and_named(
    text, encoding, plain_rows, tmp_path, caplog, monkeypatch
):
    monkeypatch.setattr(logging.getLogger("mscl_jax"), "propagate", True)
    rows = [*[["plain", "a", "x"]] * plain_rows, [text, "b", "x"]]
    assert read(tmp_path / "a.csv", delimited(rows).encode(encoding)) == rows
    assert "is not UTF-8, so it is read as" in caplog.text
    with pytest.raises(UserError, match="is not utf-8 text"):
        read(tmp_path / "a.csv", encoding="utf-8")


@pytest.mark.parametrize("accented_rows", [1, 500])
def test_a_stray_byte_in_utf8_is_named_and_garbles_nothing(accented_rows, tmp_path):
    content = delimited([["crème", "a", "x"]] * accented_rows).encode() + b"don\x92t,b,x\n"
    with pytest.raises(UserError, match=f"line {accented_rows + 2}: the byte 0x92 is not UTF-8"):
        read(tmp_path / "a.csv", content)
    assert read(tmp_path / "a.csv", encoding="cp1252")[-1] == ["don’t", "b", "x"]


@pytest.mark.parametrize("text", ["a\x01\x02b", "\x1b[31mred", "1 +AGEAYgBj- 2", "é"])
def test_ascii_may_hold_anything_and_go_on_as_utf8(text, tmp_path, monkeypatch):
    rows = [["plain", "a", "x"], [text, "b", "x"]]
    assert read(tmp_path / "a.csv", delimited(rows)) == rows
    monkeypatch.setattr("mscl_jax.reading.tables.decoding._SAMPLE_BYTES", 20)
    assert read(tmp_path / "a.csv") == rows


def test_numbered_rows_that_a_quote_swallows_are_refused_without_labels_too(tmp_path):
    def texts(content):
        (path := tmp_path / "a.csv").write_text("id,text\n" + content)
        return [cells[1] for _, cells in read_table(path, TableOptions()).rows()]

    assert texts('1,"Hello\nthanks, Bo"\n') == ["Hello\nthanks, Bo"]
    with pytest.raises(UserError, match="line 2: a quote opens"):
        texts('1,"open\n2,fine\n3,5 inch"\n')


def test_an_unquoted_tsv_file_keeps_its_quotes_and_rows(tmp_path):
    rows = [['"opens', "a", "x"], ["between", "b", "x"], ['closes"', "a", "x"]]
    assert read(tmp_path / "a.tsv", "\n".join(map("\t".join, [HEADER, *rows]))) == rows


@pytest.mark.parametrize(
    ("name", "content", "rows"),
    [
        (
            "a.csv",
            "text,type,shop\nOK,a,b\nNice,review,Target\n",
            [["OK", "a", "b"], ["Nice", "review", "Target"]],
        ),
        ("a.csv", "text;id\nNice, review, bad;1\n", [["Nice, review, bad", "1"]]),
        ("a.tsv", "text\nHello, world\n", [["Hello, world"]]),
        ("a.jsonl", '{"said": "hi", "entities": [{"a": 1}]}', [["hi", [{"a": 1}]]]),
    ],
)
def test_data_is_never_taken_for_a_header(name, content, rows, tmp_path):
    (tmp_path / name).write_text(content)
    table = read_table(tmp_path / name, TableOptions(text_column="said" * ("said" in content)))
    assert [cells for _, cells in table.rows()] == rows


def test_a_guessed_column_can_be_turned_off(tmp_path):
    content = "text,label,source,split\na,TRUE,,holdout\n"
    options = {"domain_column": "none", "split_column": "none"}
    assert read(tmp_path / "a.csv", content, **options) == [["a", "true", "all"]]


def test_files_named_for_a_split_are_one_domain(tmp_path):
    for name in ["books_train", "books_test", "train_tickets"]:
        (tmp_path / f"{name}.csv").write_text("text,label\na,b\n")
    examples = load_examples(DataConfig(path=str(tmp_path)))
    assert list(examples.domains) == ["books", "books", "train_tickets"]
    assert list(examples.splits) == ["test", "train", ""]


def test_options_settle_what_the_file_cannot(tmp_path):
    content = delimited([["Привет всем", "Yes", "q"], ["б", "yes", "q"]], ["a", "b", "c"])
    options = {"text_column": "A", "label_column": "b", "encoding": "cp1251"}
    rows = read(tmp_path / "a.csv", content.encode("cp1251"), case_sensitive_names=True, **options)
    assert rows == [["Привет всем", "Yes", "all"], ["б", "yes", "all"]]
    book = workbook(first=[HEADER, ROWS[0]], second=[HEADER, ROWS[1]])
    assert read(tmp_path / "a.xlsx", book, sheet="second") == [ROWS[1]]


FAULTS = {
    "column named 'label'": b"text,domain\na,b\n",
    "column named 'text'": b"",
    "header is ..subject": b"subject,type\nHello,question\nHi,comment\nBye,other\n",
    "no rows": b"text,label,domain\n",
    r"any of \['review', 'comment'\]": b"review,comment,label\na,b,c\n",
    "line 4: 4 cells": b'text,label,domain\n"two\nlines",b,c\nwell, then,b,c\n',
    "line 2: 2 cells": b"text,label,domain\na,b\n",
    "line 3: unexpected end": b'text,label,domain\na,b,c\n"open,b,c\nd,e,f\n',
    "line 2: a quote opens": b'text,label,domain\n"open,b,c\nd,e,f\n5 inch",b,c\n',
    "line 3: a quote opens": b'label,text\na,b\na,"open\na,5 inch"\n',
    "line 2: the label is empty": b"text,label,domain\na,,c\n",
    "line 3: the label .positive.*Positive.* line 2": b"text,label\na,Positive\nb,positive",
    "nearly the same": b"text,label\na,yes\nb,yes.",
    "every text is blank": b"text,label\n,a\n,b\n",
    "spreadsheet error": b"text,label\na,#N/A\n",
    "unknown split 'later'": b"text,label,domain,split\na,b,c,later\n",
    "line 2: not JSON": b'{"text": "a", "label": 1}\n{"text": \n',
    "line 2: the label is empty. Fill": b'{"text": "a", "label": 1}\n{"text": "b"}\n',
    "must be one value": b'[{"text": "a", "label": [1, 2]}]',
    "line 2: JSON that is nested": '{"text": "a", "label": 1}\n{"text": ' + "[" * 3000,
    "data: JSON that is nested": '[{"text": "a", "more": ' + "[" * 400 + "]" * 400 + "}]",
    "line 2: a number with thousands": '{"text": "a"}\n{"text": "b", "id": ' + "7" * 6000 + "}",
    "line 1: the text must be one string": '{"text": ["a", "b"], "label": 1}',
    "cut short": gzip.compress(delimited().encode())[:-20],
    "cut short or damaged": gzip.compress(delimited().encode())[:12] + bytes(range(99, 199)),
    "not a whole .xlsx": workbook(a=[HEADER])[:500],
    "damaged": FRAME.to_parquet()[:300],
    r"sheets \['a', 'b'\]": workbook(a=[HEADER, *ROWS], b=[HEADER, *ROWS]),
    "line 10002: more than 10,000": delimited([["a", n, "d"] for n in range(20_000)]),
}


@pytest.mark.parametrize("message", FAULTS)
def test_faults_are_reported_with_their_place(message, tmp_path):
    with pytest.raises(UserError, match=message):
        read(tmp_path / "data", FAULTS[message])


def test_too_much_data_is_refused_early(tmp_path, monkeypatch):
    with (tmp_path / "sparse.csv").open("wb") as file:
        file.truncate(limits.MAX_BYTES + 1)
    monkeypatch.setattr(labelled, "MAX_ROWS", 3)
    for name, content in [("sparse.csv", None), ("long.csv", delimited())]:
        with pytest.raises(UserError, match="too large"):
            read(tmp_path / name, content)


@pytest.mark.parametrize(
    ("files", "splits"),
    [
        ({"a.csv": "text,label\none,x", "b.jsonl": '{"text": "two\\té", "label": "y"}'}, ["", ""]),
        ({"a/x/1.txt": "one", "b/y/1.txt": "two\té".encode("cp1252"), "a/README": ""}, ["", ""]),
        ({"a/train/x/1.txt": "one", "b/test/y/1.txt": "two\té"}, ["train", "test"]),
        ({"a/train": "x\tone\r\n\r\n", "b/test.txt": "y\ttwo\té", "b/unl": ""}, ["train", "test"]),
    ],
)
def test_folder_layouts(files, splits, tmp_path):
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    assert read(tmp_path) == [["one", "x", "a"], ["two\té", "y", "b"]]
    assert list(load_examples(DataConfig(path=str(tmp_path))).splits) == splits


def test_a_tfds_dataset_by_name_and_by_folder(tmp_path, monkeypatch):
    import tensorflow_datasets as tfds

    class TinyOpinions(tfds.core.GeneratorBasedBuilder):
        VERSION = tfds.core.Version("1.0.0")

        def _info(self):
            label, about = (
                tfds.features.ClassLabel(names=["no", "yes"]),
                {"shop": tfds.features.Text()},
            )
            features = {"sentence": tfds.features.Text(), "label": label, "about": about}
            return tfds.core.DatasetInfo(
                builder=self, features=tfds.features.FeaturesDict(features)
            )

        def _split_generators(self, _):
            return {"train": self._generate_examples(1), "test": self._generate_examples(-1)}

        def _generate_examples(self, label):
            yield 0, {"sentence": "é", "label": label, "about": {"shop": "east"}}

    monkeypatch.setattr(tfds.core.constants, "DATA_DIR", str(tmp_path))
    examples = load_examples(DataConfig(corpus="tfds:tiny_opinions", domain_column="about/shop"))
    assert [*examples.texts, *examples.labels, *examples.domains] == ["é", "yes", "east"]
    assert read(tmp_path / "tiny_opinions" / "1.0.0") == [["é", "yes", "all"]]
