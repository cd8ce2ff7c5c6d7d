"""A label of which the data does not say whether it applies enters no loss and no score."""

import json

import jax
import numpy as np
import pytest
from sklearn import metrics

import mscl_jax
from mscl_jax.data.config import DataConfig
from mscl_jax.data.labels import LabelSet, names_in, unknown_in
from mscl_jax.networks.tasks.multi_label import MultiLabel
from mscl_jax.ops.contrastive import _likeness
from mscl_jax.reading.loading import load_examples
from tests import helpers

TASK = MultiLabel(("a", "b", "c"), ())


def as_sets(marks):
    names = np.array(TASK.labels)
    return np.array([LabelSet.of(names[row == 1], names[row == -1]) for row in marks], object)


def read(path):
    labels = load_examples(DataConfig(path=str(path), multi_label=True)).labels
    return [(names_in(label), unknown_in(label)) for label in labels]


@pytest.mark.parametrize("seed", range(3))
def test_scores_are_scikit_learns_on_the_known_marks_and_the_others_have_no_gradient(seed):
    rng = np.random.default_rng(seed)
    marks, logits = rng.integers(-1, 2, (50, 3)), rng.normal(size=(50, 3))
    assert (TASK.encode(as_sets(marks)) == marks).all()
    scores, known = TASK.score(as_sets(marks), TASK.log_probabilities(logits)), marks >= 0
    assert scores["unknown_marks"] == (~known).sum()
    assert scores["micro_f1"] == pytest.approx(metrics.f1_score(marks[known], logits[known] > 0))
    each = [
        metrics.f1_score(m[m >= 0], z[m >= 0] > 0) for m, z in zip(marks.T, logits.T, strict=True)
    ]
    assert scores["macro_f1"] == pytest.approx(np.mean(each))
    gradient = jax.grad(lambda z: TASK.row_losses(z, marks, np.array([1, 2, 3.0])).sum())(logits)
    assert ((gradient != 0) == known).all()
    answers = [TASK.log_probabilities(np.where(known, logits, other)) for other in [-5, 5]]
    for fit in [
        TASK.calibration_loss,
        lambda *given: TASK.with_fitted_thresholds(*given).thresholds,
    ]:
        assert fit(answers[0], marks) == fit(answers[1], marks)


def test_two_texts_are_alike_by_the_labels_that_are_known_of_both():
    likeness = _likeness(np.array([[1, -1, 0]]), np.array([[1, 1, 0], [1, 0, 1], [-1, 1, 0]]))
    assert likeness.tolist() == [[1, 0.5, 0]]


def test_a_blank_is_unknown_only_where_the_label_is_elsewhere_denied(tmp_path):
    rows = [["one", 1, "x"], ["two", 0, ""], ["three", "", "x"], ["four", "", ""]]
    expected = [(["a", "b"], []), ([], []), (["b"], ["a"]), ([], ["a"])]
    assert read(helpers.write_csv(tmp_path / "t.csv", rows, ["text", "a", "b"])) == expected
    objects = [{"a": 1, "b": 1}, {"a": 0}, {"a": None, "b": 1}, {}]
    lines = (json.dumps({"text": f"text {n}", "labels": o}) for n, o in enumerate(objects))
    (tmp_path / "t.jsonl").write_text("\n".join(lines))
    assert read(tmp_path / "t.jsonl") == expected


@pytest.mark.parametrize(
    "cell", [[1, 0, 0], [0, 0], [True, False, True], [0.1, 0.9], "1,0,0", "[0. 1. 0.]"]
)
def test_a_mark_for_each_position_is_refused_by_name(cell, tmp_path):
    (tmp_path / "t.jsonl").write_text(json.dumps({"text": "one", "labels": cell}))
    with pytest.raises(mscl_jax.UserError, match="multi-hot"):
        read(tmp_path / "t.jsonl")


@pytest.mark.parametrize("training", ["svm", "counting", "gradient"])
def test_a_label_that_is_mostly_unmarked_is_still_learned(training, tmp_path, capsys):
    rows = [
        [text, int(label == "good") if at % 8 < 2 or label == "bad" else "", int("very" in text), d]
        for at, (text, label, d) in enumerate(helpers.toy_rows(80))
    ]
    table = helpers.write_csv(tmp_path / "t.csv", rows, ["text", "good", "very", "domain"])
    flags = helpers.SVM | {
        "data.path": table,
        "data.multi_label": True,
        "ngrams.training": training,
    }
    flags |= {"ngrams.characters": "", "ngrams.words": "1", "train.learning_rate": 0.05}
    assert helpers.train(tmp_path / "run", flags, "custom") == 0
    assert "120 marks are blank" in capsys.readouterr().err
    texts = [text for text, label, _ in helpers.toy_rows(20, seed=1) if label == "good"]
    assert np.median(mscl_jax.load(tmp_path / "run").predict_proba(texts)[:, 0]) > 0.7
