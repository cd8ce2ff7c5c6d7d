"""Prediction sets, the best guess, and the warning about a strange file."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mscl_jax
from mscl_jax.models.prediction_sets import cut_for, fit_cuts, sets_of
from mscl_jax.networks.tasks.multi_label import MultiLabel
from mscl_jax.networks.tasks.single_label import SingleLabel
from tests import helpers
from tests.models.test_explanations import NGRAMS


@given(st.integers(1, 300), st.sampled_from([0.5, 0.8, 0.9, 0.95, 0.995]))
def test_the_cut_is_the_textbooks_quantile(count, coverage):
    task, rng = SingleLabel(tuple("abc"), ()), np.random.default_rng(count)
    answers, truth = (
        task.log_probabilities(rng.normal(size=(count, 3))),
        rng.integers(3, size=count),
    )
    doubts = np.append(np.sort(-answers[np.arange(count), truth]), 1e30)
    expected = -doubts[int(np.ceil(round((count + 1) * coverage, 6))) - 1]
    assert cut_for(fit_cuts(task, answers, truth), coverage) == pytest.approx(expected, abs=2e-5)


@pytest.mark.parametrize("kind", [SingleLabel, MultiLabel])
def test_sets_cover_as_often_as_asked(kind):
    task, rng = kind(tuple("abcdef"), ()), np.random.default_rng(0)
    truth = (
        (rng.random((6000, 6)) < 0.3).astype(int)
        if task.is_multi_label
        else rng.integers(6, size=6000)
    )
    answers = task.log_probabilities(1.5 * task.marks(truth) + rng.normal(size=(6000, 6)))
    sets = sets_of(task, answers[3000:], cut_for(fit_cuts(task, answers[:3000], truth[:3000]), 0.9))
    wanted = [set(np.array(task.labels)[row]) for row in task.marks(truth[3000:])]
    assert np.mean(
        [own <= set(found) for own, found in zip(wanted, sets, strict=True)]
    ) == pytest.approx(0.9, abs=0.025)


def test_predict_adds_sets_and_guesses_and_notices_another_language(
    tiny_flags, reviews, tmp_path, capsys
):
    run = tmp_path / "run"
    assert helpers.train(run, tiny_flags | NGRAMS) == 0
    flags = [f"--model={run}", f"--output={tmp_path}/out.csv"]
    assert (
        helpers.command("predict", *flags, f"--input={reviews}", "--threshold=1", "--coverage=0.99")
        == 0
    )
    rows, said = helpers.read_csv(tmp_path / "out.csv"), capsys.readouterr().err
    assert all(not row["prediction"] and row["best_guess"] == row["label"] for row in rows)
    # 24 validation rows cannot promise 99%, so no label is ruled out.
    assert all(len(json.loads(row["prediction_set"])) == 2 for row in rows)
    assert mscl_jax.load(run).predict_sets(["great"], 0.8) == [["good"]]
    assert "not fitted on left-out domains" in said and "unlike" not in said

    german = helpers.write_csv(tmp_path / "de.csv", [["das Buch war sehr gut"]] * 20, ["text"])
    assert helpers.command("predict", *flags, f"--input={german}") == 0
    assert "unlike any source: 100% of their words" in capsys.readouterr().err
    assert helpers.command("predict", *flags, f"--input={german}", "--coverage=1") == 2
