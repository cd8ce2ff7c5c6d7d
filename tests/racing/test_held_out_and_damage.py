"""What a race may score, and what it does with a folder that has lost files."""

import shutil

import numpy as np
import pandas as pd
import pytest

import mscl_jax
from tests import helpers

ROWS = helpers.memorable_rows(per_domain=50)


def auto(folder, rows, *flags, header=("text", "label", "domain")):
    (field := folder.parent / "field.py").write_text(
        f"get_sweep = lambda: { {'config': 'custom'} | helpers.SVM }"
    )
    data = helpers.write_csv(folder.with_suffix(".csv"), rows, header)
    given = [f"--input={data}", f"--workdir={folder}", f"--candidates={field}", "--budget=1h"]
    return helpers.command("auto", *given, *flags)


@pytest.fixture(scope="module")
def raced(tmp_path_factory):
    folder = tmp_path_factory.mktemp("raced") / "race"
    assert auto(folder, ROWS) == 0
    return folder


@pytest.mark.parametrize("target", ["", "copy"])
def test_a_copy_of_a_source_flatters_neither_the_forecast_nor_a_target(target, tmp_path):
    copy = [[text, label, "copy"] for text, label, domain in ROWS if domain == "a"]
    assert auto(tmp_path / "race", ROWS + copy, f"--target={target}") == 0
    results = helpers.results(tmp_path / "race")
    assert not results["targets"] and max(results["left_out"]["model"].values()) < 0.75
    counted = {"targets": {"copy": 50}} if target else {"left_out": {"a": 50, "copy": 50}}
    assert results["seen_texts"] == counted
    assert any("enter no score" in note for note in results["notes"])


def test_test_rows_are_only_scored(raced, tmp_path):
    tests = [[*row, "test"] for row in helpers.memorable_rows(per_domain=10, seed=1)]
    rows = [[*row, "train"] for row in ROWS] + tests
    assert auto(tmp_path / "race", rows, header=["text", "label", "domain", "split"]) == 0
    assert helpers.weights(tmp_path / "race") == helpers.weights(raced)
    results = helpers.results(tmp_path / "race")
    assert results["estimate"] == helpers.results(raced)["estimate"]
    assert [scores["n"] for scores in results["source_test"].values()] == [10, 10, 10]


def test_the_winner_reads_the_column_that_the_race_found(tmp_path):
    assert auto(tmp_path / "race", helpers.toy_rows(), header=["review", "label", "domain"]) == 0
    table = pd.DataFrame({"text": ["awful", "great"], "review": ["great", "awful"]})
    assert mscl_jax.load(tmp_path / "race").predict(table) == ["good", "bad"]


def test_without_domains_nothing_forecasts_a_new_one(tmp_path, capsys):
    rows = [row[:2] for row in helpers.toy_rows()]
    folder = tmp_path / "race"
    assert auto(folder, rows, header=["text", "label"]) == 0
    card, page = ((folder / name).read_text() for name in ["model/README.md", "report.html"])
    for text in [card, page, capsys.readouterr().out]:
        assert "texts like these" in text and "one new domain" not in text
    assert "fitted on left-out domains" not in card


@pytest.mark.parametrize("fraction", [None, 0.2])
def test_tiny_domains_race_and_a_given_validation_fraction_is_kept(fraction, tmp_path):
    rows = [[text, label, f"d{at // 3}"] for at, (text, label, _) in enumerate(helpers.toy_rows())]
    flags = [f"--config.data.validation_fraction={fraction}"] if fraction else []
    assert auto(tmp_path / "race", rows, *flags) == 0
    held_out = helpers.evaluate(tmp_path / "race", tmp_path / "race.csv")["n"]
    assert held_out == pytest.approx(160 * (fraction or 0.1), abs=2)


def test_a_race_without_its_journal_still_refuses_other_data(raced, tmp_path, capsys):
    shutil.copytree(raced, tmp_path / "race")
    (tmp_path / "race/race/journal.json").unlink()
    assert auto(tmp_path / "race", helpers.toy_rows()) == 2
    assert "holds a different race" in capsys.readouterr().err


@pytest.mark.parametrize("how", ["delete", "zeros", "other JSON"])
@pytest.mark.parametrize(
    "pattern",
    ["race/journal.json", "race/runs/*/*.*", "race/runs/*/model/model.*", "model/model.*"],
)
def test_damaged_files_are_made_again(pattern, how, raced, tmp_path):
    folder = shutil.copytree(raced, tmp_path / "race")
    paths = [path for path in folder.glob(pattern) if path.stat().st_size]
    assert paths
    for path in paths if pattern.startswith("model") else [*paths, folder / "results.json"]:
        if how == "zeros":
            helpers.zero_the_middle(path)
        elif how == "delete":
            path.unlink()
        else:
            path.write_text('{"format_version": 1, "entries": [{"name": "TF-IDF"}]}')
    assert auto(folder, ROWS) == 0
    assert helpers.results(folder)["estimate"] == helpers.results(raced)["estimate"]
    ours, theirs = (mscl_jax.load(f).predict_proba([ROWS[0][0]]) for f in [folder, raced])
    np.testing.assert_array_equal(ours, theirs)


def test_notes_on_the_suspect_rows_outlive_a_longer_race(raced, tmp_path):
    folder = shutil.copytree(raced, tmp_path / "race")
    (folder / "suspect_rows.csv").write_text("my notes")
    for hours in [2, 3]:
        assert auto(folder, ROWS, f"--budget={hours}h") == 0
    assert (folder / "suspect_rows.csv").read_text() == "my notes"
    assert len(list(folder.glob("suspect_rows*"))) == 2
