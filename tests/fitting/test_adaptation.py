"""The methods that see target text: CFd, MAN-MoE and CLDFA."""

import itertools

import numpy as np
import pytest

from mscl_jax.core.devices import data_mesh
from mscl_jax.fitting.adaptation.cfd import pseudo_labels
from mscl_jax.fitting.training.trainer import Trainer
from tests import helpers

SLOW = pytest.mark.slow


def translate(text):
    """Into a language that shares no word with the sources."""
    return " ".join(f"{word[::-1]}x" for word in text.split())


@pytest.fixture(scope="module")
def parallel(tmp_path_factory):
    texts = [text for text, _, _ in helpers.toy_rows(seed=1)]
    path = tmp_path_factory.mktemp("parallel") / "pairs.csv"
    return helpers.write_csv(path, [(t, translate(t)) for t in texts], ("Source", "Target"))


def stop_in_stage(patch, stage, step):
    real_step, trainers = Trainer.step, []

    def counted(self, state, index):
        trainers.extend([self] * (self not in trainers))
        if (len(trainers) - 1, index) == (stage, step):
            raise KeyboardInterrupt
        return real_step(self, state, index)

    patch.setattr(Trainer, "step", counted)


@pytest.mark.parametrize(
    ("method", "encoder", "devices"),
    [
        ("cfd", "transformer", 1),
        ("man_moe", "word_cnn", 1),
        ("cldfa", "word_cnn", 1),
        pytest.param("cfd+scl_memory", "transformer", 4, marks=SLOW),
        pytest.param("man_moe", "transformer", 4, marks=SLOW),
        pytest.param("cldfa", "transformer", 4, marks=SLOW),
        pytest.param("cldfa+cond", "byte_cnn", 1, marks=SLOW),
    ],
)
def test_ignores_target_labels_resumes_and_predicts(
    method, encoder, devices, encoder_flags, parallel, tmp_path, monkeypatch, capsys
):
    monkeypatch.setattr("mscl_jax.runs.running.data_mesh", lambda: data_mesh(devices))
    settings = {"method": method, "train.epochs": 1, "cfd.rounds": 2, "adapt.parallel": parallel}
    settings |= {"train.shard_parameters": devices > 1}
    flags, alone, resumed = (
        encoder_flags[encoder] | settings,
        tmp_path / "alone",
        tmp_path / "resumed",
    )
    assert helpers.train(alone, flags) == 0

    # Other labels, in other proportions and in another order.
    rng, rows = np.random.default_rng(0), helpers.toy_rows()
    scrambled = [row for row in rows if row[2] != "toys"] + [
        [text, rng.choice(["bad", "good", "new"], p=[0.7, 0.2, 0.1]), domain]
        for text, _, domain in reversed(rows)
        if domain == "toys"
    ]
    changed = flags | {"data.path": helpers.write_csv(tmp_path / "scrambled.csv", scrambled)}
    for stage in [0, 1]:
        with pytest.MonkeyPatch.context() as patch:
            stop_in_stage(patch, stage, step=4)
            assert helpers.train(resumed, changed) == 130
        assert helpers.train(resumed, changed | {"seed": 1}) == 2
    assert helpers.train(resumed, changed) == 0
    assert helpers.weights(resumed) == helpers.weights(alone)
    assert helpers.logged(resumed) == helpers.logged(alone)
    assert helpers.results(resumed)["targets"] != helpers.results(alone)["targets"]

    results = helpers.results(alone)
    assert results["saw_target_text"] and results["targets"]["toys"]["test_split"]["n"] == 8
    assert results["source_only"]["targets"]["toys"]["loss"] != results["targets"]["toys"]["loss"]
    helpers.assert_predicts_its_target_loss(alone, flags["data.path"], tmp_path / "out.csv")

    capsys.readouterr()
    assert helpers.command("report", f"--workdir={alone}") == 0
    names = {line["row"] for line in helpers.read_csv(alone / "report" / "report.csv")}
    assert names == {f"{method} (saw target text)", "its source-only start"}


def test_cldfa_learns_a_language_from_translations_alone(encoder_flags, parallel, tmp_path):
    rows = [
        [translate(text) if domain == "toys" else text, label, domain]
        for text, label, domain in helpers.toy_rows(per_domain=100)
    ]
    settings = {
        "method": "cldfa",
        "data.path": helpers.write_csv(tmp_path / "reviews.csv", rows),
        "adapt.parallel": parallel,
        "adapt.epochs": 4,
        "train.epochs": 4,
        "train.learning_rate": 0.03,
        "train.checkpoint_every": 0,
        "train.eval_every": 1000,
    }
    assert helpers.train(tmp_path / "run", encoder_flags["word_cnn"] | settings) == 0
    results = helpers.results(tmp_path / "run")
    assert results["source_only"]["targets"]["toys"]["accuracy"] < 0.7
    assert results["targets"]["toys"]["accuracy"] > 0.9
    assert results["validation"]["n"] == results["source_only"]["validation"]["n"]
    assert results["teacher_agreement"]["n"] < results["validation"]["n"]


def test_a_table_without_labels_may_be_the_target(encoder_flags, tmp_path, capsys):
    texts = [[text] for text, _, _ in helpers.toy_rows(per_domain=8, seed=2)]
    table = helpers.write_csv(tmp_path / "new.csv", texts, ["text"])
    settings = {"method": "man_moe", "train.epochs": 1, "adapt.unlabelled": table}
    flags = (
        encoder_flags["word_cnn"]
        | settings
        | {"data.target": "", "data.sources": "books,films,tools"}
    )
    assert helpers.train(tmp_path / "run", flags) == 0
    assert "with 32 unlabelled texts" in capsys.readouterr().err
    helpers.write_csv(table, texts[1:], ["text"])
    assert helpers.train(tmp_path / "run", flags) == 2
    assert "'(unlabelled)' has changed" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("settings", "pairs", "message"),
    [
        ({"method": "cfd"}, "", "word_cnn has none"),
        ({"method": "man_moe", "train.batch_size": 2}, "", "to 4 or more"),
        ({"method": "man_moe+cldfa"}, "", "adapts twice"),
        ({"method": "man_moe", "data.target": ""}, "", "needs target text"),
        ({"method": "man_moe", "adapt.unlabelled": "absent.csv"}, "", "not a file"),
        ({"method": "cldfa"}, "", "needs adapt.parallel"),
        ({"method": "cldfa"}, "en,de\ngood,gut\n", "columns source and target"),
        ({"method": "cldfa"}, "source,target\ngood,gut\nbad,\n", "line 3: a text is blank"),
        ({"method": "cldfa"}, "source,target\ngood,gut\n", "two different translations"),
    ],
)
def test_is_refused_before_training(settings, pairs, message, encoder_flags, tmp_path, capsys):
    flags = encoder_flags["word_cnn"] | settings
    if pairs:
        (tmp_path / "pairs.csv").write_text(pairs)
        flags["adapt.parallel"] = tmp_path / "pairs.csv"
    assert helpers.train(tmp_path / "run", flags) == 2
    assert message in capsys.readouterr().err and not (tmp_path / "run").exists()


@pytest.mark.parametrize("count", [1, 7, 22, 30])
def test_classes_take_turns_to_give_their_surest_texts(count):
    probabilities = np.random.default_rng(count).dirichlet([3, 1, 1], 30)
    entropy = -(probabilities * np.log(probabilities)).sum(axis=1)
    queues = [[i for i in entropy.argsort() if probabilities[i].argmax() == c] for c in range(3)]
    order = [
        row
        for turn in itertools.zip_longest(*queues)
        for row in sorted((row for row in turn if row is not None), key=entropy.__getitem__)
    ]
    expected = np.zeros((30, 3))
    expected[order[:count], probabilities[order[:count]].argmax(axis=1)] = 1
    np.testing.assert_array_equal(pseudo_labels(np.log(probabilities), count), expected)
