"""Runs that start from a trained model, learn from one, or fit their head at once."""

import jax
import numpy as np
import optax
import pytest
from sklearn.linear_model import LogisticRegression

import mscl_jax
from mscl_jax.fitting.logistic import solve_head
from mscl_jax.models.bundle import Bundle
from mscl_jax.networks.tasks.multi_label import MultiLabel
from mscl_jax.networks.tasks.single_label import SingleLabel
from tests import helpers
from tests.export.test_onnx import save_random
from tests.models.test_explanations import NGRAMS


@pytest.mark.parametrize("kind", [SingleLabel, MultiLabel])
def test_the_solved_head_is_scikit_learns_logistic_regression(kind):
    task, rng = kind(tuple("abc"), ()), np.random.default_rng(0)
    labels, weights = rng.integers(3, size=200), rng.uniform(0.2, 2, 200)
    vectors = (rng.normal(size=(200, 6)) + np.eye(6)[labels]) * np.arange(1, 7) + 5
    dense = solve_head(task, vectors, np.eye(3)[labels], np.tile(weights[:, None], 3), cost=2.0)
    ours = np.exp(task.log_probabilities(vectors @ dense["kernel"] + dense["bias"]))
    standard = (vectors - vectors.mean(0)) / vectors.std(0)

    def theirs(truth):
        return (
            LogisticRegression(C=2 / 6, tol=1e-8)
            .fit(standard, truth, weights)
            .predict_proba(standard)
        )

    expected = (
        np.stack([theirs(labels == n)[:, 1] for n in range(3)], 1)
        if task.is_multi_label
        else theirs(labels)
    )
    np.testing.assert_allclose(ours, expected, atol=3e-3)


def test_a_solved_cloze_is_saved_whole(tiny_flags, masked_bert, reviews, tmp_path):
    flags = tiny_flags | {"encoder.name": masked_bert, "method": "erm", "model.head": "cloze"}
    flags |= {"train.tuning": "frozen", "train.head_cost": 50, "model.projection_size": 0}
    flags |= {"cloze.template": "{text} it was {mask}", "cloze.words": "good:great,bad:poor"}
    assert helpers.train(tmp_path, flags) == 0
    helpers.assert_predicts_its_target_loss(tmp_path, reviews, tmp_path / "out.csv")
    assert helpers.train(tmp_path / "other", flags | {"method": "scl"}) == 2


@pytest.fixture(scope="module")
def next_month(tmp_path_factory):
    """With a new domain, and a new label that sorts first."""
    rows = [row for row in helpers.toy_rows(seed=1) if row[2] != "books"]
    rows += [[f"my my my {'it ' * n}", "average", "games"] for n in range(20)]
    return helpers.write_csv(tmp_path_factory.mktemp("next") / "next.csv", rows)


@pytest.mark.parametrize(
    ("encoder", "settings"),
    [
        ("transformer", {"method": "erm"}),
        pytest.param("word_cnn", {"method": "cond"}, marks=pytest.mark.slow),
        pytest.param("transformer", {"method": "moe"}, marks=pytest.mark.slow),
        pytest.param("transformer", {"train.tuning": "frozen"}, marks=pytest.mark.slow),
        pytest.param("transformer", {"train.tuning": "lora"}, marks=pytest.mark.slow),
    ],
)
def test_a_model_goes_on_with_its_weights(
    encoder, settings, encoder_flags, next_month, tmp_path, capsys
):
    flags = encoder_flags[encoder] | {"train.compact_embeddings": False} | settings
    old = save_random(tmp_path / "old", flags | {"train.tuning": "full"})
    flags = (
        encoder_flags["transformer"] | settings | {"train.init_from": old, "data.path": next_month}
    )
    still = {"train.learning_rate": 1e-9, "train.max_steps": 1, "model.projection_size": 3}
    assert helpers.train(tmp_path / "new", flags | still) == 0

    before, after = Bundle.load(old), Bundle.load(tmp_path / "new")
    assert after.task.labels == ("bad", "good", "average") and "games" in after.task.domains
    kept = dict(jax.tree.leaves_with_path(after.params))
    for path, values in jax.tree.leaves_with_path(before.params):
        np.testing.assert_allclose(kept[path][tuple(map(slice, values.shape))], values, atol=1e-6)
    rows = [row for row in helpers.read_csv(next_month) if row["domain"] == "toys"]
    answers = mscl_jax.load(old).predict([row["text"] for row in rows])
    accuracy = np.mean([own == row["label"] for own, row in zip(answers, rows, strict=True)])
    assert helpers.results(tmp_path / "new")["previous"]["targets"]["toys"]["accuracy"] == accuracy
    assert "the old model" in capsys.readouterr().out


def test_wrong_starts_are_explained(encoder_flags, tmp_path, capsys):
    flags = encoder_flags["word_cnn"]
    old = save_random(tmp_path / "old", flags)
    linear = tmp_path / "linear"
    assert helpers.train(linear, flags | NGRAMS) == 0
    for settings, words in [
        ({"encoder.name": old}, f"--config.train.init_from={old}"),
        ({"encoder.name": linear}, "train.init_from"),
        ({"train.init_from": linear}, "mscl update"),
        ({"train.init_from": old, "method": "gen"}, "one of: erm"),
        ({"train.init_from": old, "data.label_map": "good:Good"}, "knows 'good'"),
        (
            {"distil.teacher": old, "method": "erm", "data.label_map": "good:fine"},
            "The teacher has",
        ),
    ]:
        assert helpers.train(tmp_path / "new", flags | settings) == 2
        assert words in capsys.readouterr().err and not (tmp_path / "new").exists()


def test_a_teachers_probabilities_have_optaxs_loss():
    logits, taught = np.float32([[1, 2, 0], [0, 0, 3]]), np.float32([[0.2, 0.5, 0.3], [0, 1, 0]])
    expected = optax.kl_divergence(jax.nn.log_softmax(logits), taught) + jax.scipy.special.entr(
        taught
    ).sum(1)
    np.testing.assert_allclose(SingleLabel.row_losses(logits, taught, None), expected, rtol=1e-6)


@pytest.mark.parametrize("student", ["ngrams", "word_cnn"])
def test_a_student_learns_words_that_only_its_teacher_knows(student, tiny_flags, tmp_path):
    teacher = tmp_path / "teacher"
    assert helpers.train(teacher, tiny_flags | NGRAMS) == 0
    rows = helpers.toy_rows(seed=2)
    few = [row for row in rows[:120] if {"great", "awful"} & set(row[0].split())][:20]
    labelled = helpers.write_csv(tmp_path / "few.csv", few + rows[120:])
    texts = helpers.write_csv(tmp_path / "texts.csv", [row[:1] for row in rows[:120]], ["text"])
    small = {"data.target": "toys", "cnn.embedding_size": 8, "cnn.filters": 8, "cnn.widths": "1"}
    small |= {"train.learning_rate": 0.03, "train.epochs": 6, "train.sizes_per_doubling": 1}
    small |= {"data.validation_fraction": 0.3, "model.projection_size": 0}
    flags = [
        f"--model={teacher}",
        f"--input={labelled}",
        f"--unlabelled={texts}",
        f"--student={student}",
    ]
    assert (
        helpers.command("distil", *flags, f"--workdir={tmp_path}/run", *helpers.as_flags(small))
        == 0
    )
    assert mscl_jax.load(tmp_path / "run").predict(["it was fine", "it was poor"]) == [
        "good",
        "bad",
    ]
    results = helpers.results(tmp_path / "run")
    assert results["targets"]["toys"]["accuracy"] > 0.9 and not results["saw_target_text"]
