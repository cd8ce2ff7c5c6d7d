"""No text that a model has learned from enters a score, a choice or a calibration."""

import json
import shutil
import unicodedata

import numpy as np
import pytest

import mscl_jax
from mscl_jax.data.config import DataConfig
from mscl_jax.data.examples import Example, Examples
from mscl_jax.data.splits import make_splits
from mscl_jax.data.texts import text_key
from mscl_jax.models.training_record import TrainingRecord
from tests import helpers

ROWS = helpers.memorable_rows()
COPY = [[f" {text.upper()} ", label, "copy"] for text, label, domain in ROWS if domain == "a"]
FRESH = helpers.memorable_rows(["copy"], 30, seed=1)
HEADER = ["text", "label", "domain", "split"]


def train(folder, rows, header=HEADER[:3], **settings):
    path = helpers.write_csv(folder.with_suffix(".csv"), rows, header)
    settings = {name.replace("__", "."): value for name, value in settings.items()}
    return helpers.train(folder, helpers.SVM | {"data.path": path} | settings, "custom")


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("seen") / "run"
    assert train(folder, ROWS) == 0
    return folder


def test_a_targets_copies_of_source_texts_are_counted_and_not_scored(tmp_path, capsys):
    assert train(tmp_path / "run", ROWS + COPY + FRESH, data__target="copy") == 0
    results = helpers.results(tmp_path / "run")
    answers = mscl_jax.load(tmp_path / "run").predict([text for text, *_ in FRESH])
    accuracy = np.mean([answer == row[1] for answer, row in zip(answers, FRESH, strict=True)])
    scores = results["targets"]["copy"]
    assert (scores["n"], scores["accuracy"]) == (30, pytest.approx(accuracy))
    assert results["seen_texts"] == {"targets": {"copy": 60}}
    assert "60 target rows enter no score" in capsys.readouterr().out


def test_a_left_out_source_does_not_select_on_its_copies(tmp_path):
    assert train(tmp_path / "run", ROWS + COPY + FRESH, data__validation_domain="copy") == 0
    results = helpers.results(tmp_path / "run")
    assert results["validation"]["n"] + results["seen_texts"]["validation"]["copy"] == 90
    assert results["validation"]["n"] < 40 and results["validation"]["accuracy"] < 0.75


def test_evaluate_leaves_out_what_was_trained_on(trained, tmp_path, capsys):
    results, scores = (
        helpers.results(trained),
        helpers.evaluate(trained, trained.parent / "run.csv"),
    )
    assert (scores["trained_on"], scores["n"]) == (
        results["train_size"],
        180 - scores["trained_on"],
    )
    assert scores["accuracy"] == results["validation"]["accuracy"]
    known = mscl_jax.load(trained)._bundle.trained_on.holds([row[0] for row in ROWS])
    table = helpers.write_csv(tmp_path / "t.csv", np.array(ROWS)[known].tolist())
    assert helpers.command("evaluate", f"--model={trained}", f"--input={table}") == 2
    assert "has trained on all" in capsys.readouterr().err


def test_a_student_inherits_its_teachers_texts_and_domains(trained, tmp_path, capsys):
    rows = ROWS + helpers.memorable_rows(["a", "new"], 40, seed=2)
    settings = {"distil__teacher": trained, "data__target": "a", "data__sources": "new"}
    student = tmp_path / "student"
    assert train(student, rows, **settings) == 0
    results, card = helpers.results(student), (student / "model/README.md").read_text()
    taught = mscl_jax.load(trained)._bundle.trained_on.holds([row[0] for row in ROWS[:60]]).sum()
    assert results["seen_texts"] == {"targets": {"a": taught}} and taught > 50
    assert results["seen_domains"] == ["a"] and "not unseen" in capsys.readouterr().out
    assert "| a |" not in card and "domains: a, b, c, new." in card
    count = helpers.evaluate(student, trained.parent / "run.csv")["trained_on"]
    assert count == helpers.results(trained)["train_size"]


def test_an_update_is_not_validated_on_what_its_ancestor_learned(encoder_flags, tmp_path):
    flags = encoder_flags["word_cnn"] | {"train.max_steps": 1}
    assert helpers.train(tmp_path / "old", flags | {"data.validation_fraction": 0.1}) == 0
    update = {"train.init_from": tmp_path / "old", "data.target": "books"}
    assert helpers.train(tmp_path / "new", flags | update) == 0
    results = helpers.results(tmp_path / "new")
    assert results["seen_texts"] == {
        "validation": {"films": 4, "tools": 4},
        "targets": {"books": 36},
    }
    assert "| books |" not in (tmp_path / "new/model/README.md").read_text()


@pytest.mark.parametrize(("rows", "status"), [(ROWS, 2), (FRESH[:1], 2), (ROWS + FRESH, 0)])
def test_an_ensemble_is_calibrated_on_enough_new_rows(rows, status, trained, tmp_path):
    def join(name, rows):
        table = helpers.write_csv(tmp_path / f"{name}.csv", rows)
        flags = [f"--model={trained}", f"--input={table}", f"--output={tmp_path / name}"]
        return helpers.command("ensemble", *flags)

    assert join("all", rows) == status
    if not status:
        known = mscl_jax.load(trained)._bundle.trained_on.holds([row[0] for row in rows])
        assert join("new", np.array(rows)[~known].tolist()) == 0
        ours, theirs = (mscl_jax.load(tmp_path / name)._bundle for name in ["all", "new"])
        assert (ours.temperature, ours.set_cuts) == (theirs.temperature, theirs.set_cuts)


def marked(test_label=None):
    return [
        [text, test_label or label, domain, "test"]
        if at % 3 == 0
        else [text, label, domain, "train"]
        for at, (text, label, domain) in enumerate(ROWS)
    ]


def test_test_rows_change_no_model_and_are_scored_apart(tmp_path):
    for name, rows in {"run": marked(), "other": marked("good")}.items():
        assert train(tmp_path / name, rows, HEADER) == 0
    ours, theirs = ((tmp_path / name / "model/model.json").read_text() for name in ["run", "other"])
    assert ours == theirs  # It has the weights' checksum, and the calibration.
    results = helpers.results(tmp_path / "run")
    assert [scores["n"] for scores in results["source_test"].values()] == [20, 20, 20]
    splits = helpers.evaluate(tmp_path / "run", tmp_path / "run.csv")["splits"]
    assert (splits["test"]["n"], splits["train"]["n"]) == (60, results["validation"]["n"])


def test_only_a_config_that_asks_borrows_test_rows_and_it_says_so(tmp_path, capsys):
    assert train(tmp_path / "run", marked(), HEADER, data__borrow_test_rows=True) == 0
    assert "60 of the sources' test rows select the model" in capsys.readouterr().err
    assert helpers.results(tmp_path / "run")["validation"]["n"] == 60


@pytest.mark.parametrize("seed", range(20))
def test_no_scored_part_shares_a_text_with_training_whatever_the_table(seed):
    rng = np.random.default_rng(seed)
    choices = [range(150), ["x", "y", "z"], ["a", "b", "c", "d"], ["", "", "train", "test"]]
    rows = Examples.of(Example(*(str(rng.choice(c)) for c in choices)) for _ in range(200))
    splits = make_splits(rows, DataConfig(target="d")).unseen()
    assert "test" not in [*splits.train.splits, *splits.validation.splits]
    trained, selecting = (set(map(text_key, p.texts)) for p in [splits.train, splits.validation])
    tested = set(map(text_key, (splits.targets + splits.source_test).texts))
    assert not trained & selecting and not (trained | selecting) & tested
    parts = [splits.train, splits.validation, splits.source_test, splits.targets]
    counted = sum(sum(counts.values()) for counts in splits.seen_texts.values())
    assert sum(map(len, parts)) + counted == len(rows)


@pytest.mark.parametrize(
    ("domains", "labels", "fraction"), [(60, 2, 0.1), (4, 40, 0.2), (240, 3, 0.01)]
)
def test_groups_too_small_for_a_share_each_still_give_the_whole_share(domains, labels, fraction):
    rows = [
        Example(f"text {n}", f"l{n // domains % labels}", f"d{n % domains}") for n in range(320)
    ]
    splits = make_splits(Examples.of(rows), DataConfig(validation_fraction=fraction))
    assert len(splits.validation) == pytest.approx(320 * fraction, abs=1)
    assert set(splits.train.labels) == {row.label for row in rows}


def test_a_model_reads_a_labelled_table_as_it_did_in_training(tmp_path, capsys):
    stars = {"bad": "1", "good": "0"}
    rows = [[text, stars[label], "?", d] for text, label, d in helpers.toy_rows()]
    reading = {
        "data__label_map": "0:1,1:0",
        "data__label_column": "stars",
        "data__domain_column": "shop",
    }
    header = ["text", "stars", "label", "shop"]
    run = tmp_path / "run"
    assert train(run, rows, header, data__target="toys", **reading) == 0
    assert helpers.command("export", f"--model={run}", f"--output={tmp_path}/onnx") == 0
    for model in [run, tmp_path / "onnx"]:
        assert helpers.evaluate(model, tmp_path / "run.csv")["domains"]["toys"]["accuracy"] > 0.95
    assert helpers.evaluate(run, tmp_path / "run.csv", "--label-map=none")["accuracy"] < 0.05
    student = {"distil__teacher": run, "data__label_column": "stars"}
    assert train(tmp_path / "student", rows, header, **student) == 2
    assert "data.label_map=0:1,1:0" in capsys.readouterr().err


def test_a_teachers_damaged_answers_are_asked_for_again(trained, tmp_path, monkeypatch):
    monkeypatch.setenv("MSCL_CACHE_DIR", str(tmp_path / "cache"))
    rows, checksums = ROWS + FRESH, []
    for name in ["first", "second"]:
        assert train(tmp_path / name, rows, distil__teacher=trained) == 0
        checksums.append(
            json.loads((tmp_path / name / "model/model.json").read_text())["checksums"]
        )
        (cached,) = tmp_path.glob("cache/teachers/*")
        helpers.zero_the_middle(cached)
    assert checksums[0] == checksums[1]


@pytest.mark.parametrize("change", ["{}.", '"{}"', "\ufeff{}\u200b", "{}\u2026"])
def test_a_copy_is_known_through_what_saving_it_may_add(change):
    text, record = (
        "Caf\u00e9 at 5",
        TrainingRecord.of(Examples.of([Example("caf\u00e9 at 5", "", "")])),
    )
    copies = [change.format(unicodedata.normalize(form, text)) for form in ["NFC", "NFD"]]
    assert record.holds([*copies, "Cafe at 6", f"{text} :("]).tolist() == [True, True, False, False]


def test_a_model_without_its_record_predicts_and_marks_its_scores(trained, tmp_path):
    model = shutil.copytree(trained / "model", tmp_path / "model")
    (model / "trained_on.npz").unlink()
    assert helpers.evaluate(model, trained.parent / "run.csv")["trained_on"] is None
    assert train(tmp_path / "student", ROWS, distil__teacher=model, data__target="a") == 0
    assert "Scores on unseen" not in (tmp_path / "student/model/README.md").read_text()


@pytest.mark.parametrize(("setting", "status"), [("", 2), ("set", 0), ("none", 0)])
def test_test_rows_under_another_heading_are_not_trained_on_unasked(setting, status, tmp_path):
    header = [*HEADER[:3], "set"]
    assert train(tmp_path / "run", marked(), header, data__split_column=setting) == status


def test_a_label_map_is_not_applied_twice_and_an_old_run_lends_its_own(tmp_path, capsys):
    def numbered(*numbers):
        return [[text, numbers[label == "good"], d] for text, label, d in helpers.toy_rows()]

    run = tmp_path / "run"
    assert train(run, numbered(1, 2), data__label_map="1:0,2:1") == 0
    table = helpers.write_csv(tmp_path / "mapped.csv", numbered(0, 1))
    assert helpers.command("evaluate", f"--model={run}", f"--input={table}") == 2
    assert "--label-map=none" in capsys.readouterr().err
    stored = json.loads((run / "model/model.json").read_text())
    del stored["reading"]
    (run / "model/model.json").write_text(json.dumps(stored))
    assert helpers.evaluate(run, tmp_path / "run.csv")["accuracy"] > 0.9


def test_models_that_read_other_columns_make_no_ensemble(trained, tmp_path):
    assert train(tmp_path / "run", ROWS, data__text_column="domain,text") == 0
    models = ["--model", trained, tmp_path / "run"]
    assert helpers.command("ensemble", *models, f"--output={tmp_path}/both") == 2


def test_a_label_without_a_column_is_unknown_and_not_denied(tmp_path):
    rows = [
        [t, int(y == "good"), int(y == "bad"), int("very" in t)] for t, y, _ in helpers.toy_rows()
    ]
    header = ["text", "good", "bad", "very"]
    assert train(tmp_path / "run", rows, header, data__multi_label=True) == 0
    table = helpers.write_csv(tmp_path / "t.csv", [row[:3] for row in rows], header[:3])
    scores = helpers.evaluate(tmp_path / "run", table)
    assert scores["unknown_marks"] == scores["n"] and scores["accuracy"] > 0.9
