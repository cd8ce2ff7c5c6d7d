"""`predict` and `evaluate`, on a stored bundle of format version 1."""

import csv
import gzip
import io
import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import openpyxl
import pytest
from sklearn import metrics

import mscl_jax
from mscl_jax.models import streaming
from tests import helpers
from tests.helpers import read_csv, toy_rows, write_csv

FIXTURES = Path(__file__).parents[1] / "fixtures"
BUNDLE = FIXTURES / "bundle_v1"
TEXTS = ["great", "", "=1+1", "a\npoor doll " * 50, "@someone awful", "-1"]


def predict(source, output, *flags):
    return helpers.command(
        "predict", f"--model={BUNDLE}", f"--input={source}", f"--output={output}", *flags
    )


@pytest.fixture
def source(tmp_path):
    return write_csv(tmp_path / "in.csv", list(enumerate(TEXTS)), ["id", "Text"])


def test_a_bundle_of_version_1_predicts_offline_what_it_did_when_saved(tmp_path):
    stored, moved = (
        FIXTURES / "bundle_v1_predictions.csv",
        shutil.copytree(BUNDLE, tmp_path / "moved"),
    )
    expected = read_csv(stored)
    piped = subprocess.run(
        [
            sys.executable,
            "-m",
            "mscl_jax",
            "predict",
            f"--model={moved}",
            "--input=-",
            "--lines",
            "--output=-",
        ],
        input="".join(row["text"] + "\n" for row in expected).encode(),
        env={"HOME": str(tmp_path), "HF_HUB_OFFLINE": "1", "JAX_PLATFORMS": "cpu"},
        capture_output=True,
        check=True,
    )
    rows = list(csv.DictReader(io.StringIO(piped.stdout.decode())))
    assert [row["prediction"] for row in rows] == [row["prediction"] for row in expected]
    assert [float(row["confidence"]) for row in rows] == pytest.approx(
        [float(row["confidence"]) for row in expected], abs=1e-5
    )


def test_every_row_comes_out_in_order_whatever_the_chunks(source, tmp_path, monkeypatch):
    monkeypatch.setattr(streaming, "_CHUNK_ROWS", 4)
    monkeypatch.setattr(streaming, "_CHUNK_CHARACTERS", 6)
    assert predict(source, tmp_path / "out.jsonl.gz", "--probabilities", "--embeddings") == 0
    rows = list(
        map(json.loads, gzip.decompress((tmp_path / "out.jsonl.gz").read_bytes()).splitlines())
    )
    assert [(row["id"], row["Text"]) for row in rows] == [(str(n), t) for n, t in enumerate(TEXTS)]

    model = mscl_jax.load(BUNDLE)
    assert [row["prediction"] for row in rows] == model.predict(TEXTS)
    probabilities = [[row[f"probability_{label}"] for label in model.labels] for row in rows]
    np.testing.assert_allclose(probabilities, model.predict_proba(TEXTS), atol=1e-5)
    np.testing.assert_allclose([row["embedding"] for row in rows], model.embed(TEXTS), atol=1e-5)


def test_a_formula_stays_text_in_a_spreadsheet(source, tmp_path):
    for name, *flags in [["out.csv"], ["raw.csv", "--raw"], ["out.xlsx"]]:
        assert predict(source, tmp_path / name, *flags) == 0
    guarded = ["great", "", "'=1+1", TEXTS[3], "'@someone awful", "-1"]
    assert [row["Text"] for row in read_csv(tmp_path / "out.csv")] == guarded
    assert [row["Text"] for row in read_csv(tmp_path / "raw.csv")] == TEXTS
    cell = openpyxl.load_workbook(tmp_path / "out.xlsx").active["B4"]
    assert (cell.value, cell.data_type) == ("=1+1", "s")


def test_blank_lines_of_one_column_are_rows_and_a_threshold_abstains(tmp_path):
    (tmp_path / "in.csv").write_text("text\ngreat fine\n\nthe\nawful poor\n")
    confidences = np.sort(
        mscl_jax.load(BUNDLE).predict_proba(["great fine", "", "the", "awful poor"]).max(1)
    )
    assert (
        predict(tmp_path / "in.csv", tmp_path / "out.csv", f"--threshold={confidences[1:3].mean()}")
        == 0
    )
    assert [row["prediction"] for row in read_csv(tmp_path / "out.csv")].count("") == 2


def test_a_late_fault_leaves_the_old_output_and_prints_no_rows(tmp_path, monkeypatch, capfd):
    monkeypatch.setattr(streaming, "_CHUNK_ROWS", 1)
    source, output = tmp_path / "in.csv", tmp_path / "out.csv"
    source.write_text("text,id\nfine,1\nragged\n")
    output.write_text(old := "text,prediction,confidence")
    (tmp_path / "link.csv").hardlink_to(source)
    assert [predict(source, name) for name in [tmp_path / "link.csv", output, "-"]] == [2] * 3
    printed = capfd.readouterr()
    assert printed.out == "" and "is the input" in printed.err and printed.err.count("line 3") == 2
    assert output.read_text() == old and len(list(tmp_path.iterdir())) == 3


def test_taken_names_need_a_prefix_and_a_suspect_quote_is_reported(tmp_path, capsys):
    (source := tmp_path / "in.csv").write_text('confidence,text\nlow,"open\nhigh,b\nlow,5 inch"\n')
    assert predict(source, tmp_path / "out.csv") == 2
    assert predict(source, tmp_path / "out.csv", "--prefix=our_") == 0
    assert list(read_csv(tmp_path / "out.csv")[0])[2:] == ["our_prediction", "our_confidence"]
    assert "line 2: a quoted cell holds what look like rows" in capsys.readouterr().err


def evaluate(rows, tmp_path, *flags):
    path = write_csv(tmp_path / "labelled.csv", rows)
    return helpers.command("evaluate", f"--model={BUNDLE}", f"--input={path}", *flags)


@pytest.mark.parametrize("labels", [["good"], ["good", "bad", "new"]])
def test_evaluate_uses_the_models_own_labels(labels, tmp_path, capsys):
    rows = [[text, labels[at % len(labels)], d] for at, (text, _, d) in enumerate(toy_rows(9))]
    texts, truth, _ = zip(*rows, strict=True)
    model = mscl_jax.load(BUNDLE)
    threshold = np.median(model.predict_proba(texts).max(axis=1))
    assert evaluate(rows, tmp_path, "--json", f"--threshold={threshold}") == 0

    scores = json.loads(capsys.readouterr().out)
    assert scores["accuracy"] == metrics.accuracy_score(truth, model.predict(texts))
    assert scores["macro_f1"] == pytest.approx(
        metrics.f1_score(truth, model.predict(texts), labels=labels, average="macro")
    )
    answers = [p == t for p, t in zip(model.predict(texts, threshold), truth, strict=True) if p]
    assert (scores["coverage"], scores["covered_accuracy"]) == (len(answers) / 36, np.mean(answers))
    assert [domain["n"] for domain in scores["domains"].values()] == [9] * 4


@pytest.mark.parametrize(("label", "message"), [("Good", "differ in case"), ("1", "knows none")])
def test_evaluate_refuses_labels_that_cannot_be_the_models(label, message, tmp_path, capsys):
    assert evaluate([["great", label, "d"]], tmp_path) == 2
    assert message in capsys.readouterr().err


def test_the_commands_read_a_file_as_training_does(tmp_path, capsys):
    (source := tmp_path / "in.csv").write_text("+,great,fine\nstray\n-,awful,poor\n?,the,doll\n")
    flags = ["--text-column=1,2", "--skip-damaged-lines"]
    assert predict(source, tmp_path / "out.csv", *flags) == 0
    expected = mscl_jax.load(BUNDLE).predict(["great\nfine", "awful\npoor", "the\ndoll"])
    assert [row["prediction"] for row in read_csv(tmp_path / "out.csv")] == expected
    assert "line 2: 1 cells where other rows have 3" in capsys.readouterr().err

    flags += [
        "--label-column=0",
        f"--label-map=+:{expected[0]},-:{expected[1]},?:,absent:",
        "--json",
    ]
    assert helpers.command("evaluate", f"--model={BUNDLE}", f"--input={source}", *flags) == 0
    scores = json.loads(capsys.readouterr().out)
    assert (scores["n"], scores["accuracy"]) == (2, 1)
