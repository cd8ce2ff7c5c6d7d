import json
import shutil

import numpy as np
import pytest
from scipy.special import softmax

import mscl_jax
from tests import helpers
from tests.helpers import command, train

TEXTS = ["the doll was poor", "", "great"]


@pytest.fixture(scope="module")
def runs(encoder_flags, tmp_path_factory):
    folder, flags = (
        tmp_path_factory.mktemp("members"),
        encoder_flags["word_cnn"] | {"method": "erm"},
    )
    assert train(folder / "cnn", flags) == 0
    assert train(folder / "svm", flags | {"encoder.name": "ngrams", "ngrams.training": "svm"}) == 0
    return [folder / "cnn", folder / "svm"]


def test_an_ensemble_of_runs_is_calibrated_scored_and_movable(runs, reviews, tmp_path):
    assert command("ensemble", "--model", *runs, "--weights", 1, 3, f"--output={tmp_path}/a") == 0
    folder = shutil.move(tmp_path / "a", tmp_path / "b")
    scores = json.loads((folder / "scores.json").read_text())
    first, second = (np.log(mscl_jax.load(run).predict_proba(TEXTS)) for run in runs)
    expected = softmax((first + 3 * second) / 4 / scores["temperature"], axis=1)
    np.testing.assert_allclose(mscl_jax.load(folder).predict_proba(TEXTS), expected, atol=1e-5)
    assert scores["temperature"] != 1 and not scores["saw_target_text"]

    assert helpers.predict(folder, reviews, tmp_path / "out.csv") == 0
    toys = [row for row in helpers.read_csv(tmp_path / "out.csv") if row["domain"] == "toys"]
    assert helpers.log_loss(toys) == pytest.approx(scores["targets"]["toys"]["loss"], abs=1e-4)


def test_any_models_join_and_a_table_calibrates_them(runs, tmp_path, capsys):
    models = [run / "model" for run in runs]
    assert command("ensemble", "--model", *models, f"--output={tmp_path}/inner") == 0
    assert "not calibrated" in capsys.readouterr().out
    rows = helpers.toy_rows(seed=1)
    noisy = [[text, "bad" if at % 3 == 0 else c, d] for at, (text, c, d) in enumerate(rows)]
    table = helpers.write_csv(tmp_path / "noisy.csv", noisy)
    nested = ["--model", tmp_path / "inner", models[1], f"--input={table}"]
    assert command("ensemble", *nested, f"--output={tmp_path}/outer") == 0
    confidence = mscl_jax.load(tmp_path / "outer").predict_proba([row[0] for row in rows]).max(1)
    assert confidence.mean() == pytest.approx(5 / 6, abs=0.04)

    (tmp_path / "outer/member_0/member_1/model.safetensors").unlink()
    with pytest.raises(mscl_jax.UserError, match="incomplete"):
        mscl_jax.load(tmp_path / "outer")


def test_members_are_matched_by_their_labels_names(runs, tmp_path, capsys):
    other = shutil.copytree(runs[1] / "model", tmp_path / "other")
    description = json.loads((other / "model.json").read_text())
    (other / "model.json").write_text(json.dumps(description | {"labels": ["good", "bad"]}))
    assert command("ensemble", "--model", runs[1], other, f"--output={tmp_path}/opposed") == 0
    np.testing.assert_allclose(mscl_jax.load(tmp_path / "opposed").predict_proba(TEXTS), 0.5, 1e-5)
    (other / "model.json").write_text(json.dumps(description | {"labels": ["good", "ugly"]}))
    assert command("ensemble", "--model", runs[1], other, f"--output={tmp_path}/no") == 2
    assert "need the same ones" in capsys.readouterr().err
