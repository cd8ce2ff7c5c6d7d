import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mscl_jax
from mscl_jax.data.texts import Pair
from mscl_jax.models.explanations import explain, part_read, without, words_of
from mscl_jax.models.predictor import Predicted
from mscl_jax.networks.tasks.multi_label import MultiLabel
from mscl_jax.networks.tasks.single_label import SingleLabel
from tests import helpers

NGRAMS = {
    "method": "erm",
    "encoder.name": "ngrams",
    "ngrams.training": "svm",
    "ngrams.buckets": 4096,
}


class Lexicon:
    """Adds up its words' weights, so each word's true effect is known."""

    def __init__(self, task, weights):
        self.task, self.weights, self.calls = task, weights, 0

    def predict(self, texts, sets=()):
        sums = np.array(
            [sum(self.weights.get(w, 0) for w in t.lower().split()) for t in texts], float
        )
        self.calls += len(sums)
        logits = np.stack([0 * sums - 9 * self.task.is_multi_label, sums], axis=1)
        return Predicted(self.task.log_probabilities(logits), logits)

    pair_columns = ()

    def reach(self, text):
        return len(text), 0

    def settled_on(self, chunks):
        return self


@pytest.mark.parametrize("task", [SingleLabel, MultiLabel])
def test_the_strongest_words_are_found_in_a_long_text_with_few_passes(task):
    weights = {"w7": 3, "w150": 1, "w151": -0.5, "w333": 2}
    model = Lexicon(task(("no", "yes"), ()), weights)
    text = " ".join(f"W{n}" for n in [*range(400), 333])
    assert explain(model, [text, "", "w151 it"]) == [
        [("W333", 4), ("W7", 3), ("W150", 1)],
        [],
        [("w151", 0.5)],
    ]
    assert model.calls < 130


@given(st.text(st.sampled_from("ab ,'\x1f良いकि😀É")), st.data())
def test_a_deleted_word_is_gone_and_a_pair_stays_a_pair(text, data):
    if words := list(words_of(text)):
        shorter = without(text, {data.draw(st.sampled_from(words))})
        assert len(shorter) < len(text)
        assert without(Pair(text, text), set(words)) == Pair(*[without(text, set(words))] * 2)
    assert without(text, set()) == text and not words_of(without(text, set(words)))


def test_words_are_whole_in_any_script():
    assert list(words_of("Don't, किताब 良い!").values()) == ["Don't", "किताब", "良", "い"]


def test_evidence_names_the_cue_and_a_planted_shortcut_tops_the_list(tiny_flags, tmp_path):
    rows = helpers.toy_rows(60)
    for row in rows[1:40:2]:
        row[0] += " zorblat"
    for row in rows[:50]:
        row[0] += " page"  # Also in one source only, but with either label.
    data = helpers.write_csv(tmp_path / "data.csv", rows)
    run = tmp_path / "run"
    assert helpers.train(run, tiny_flags | NGRAMS | {"data.path": data}) == 0

    flags = [f"--model={run}", f"--input={data}", f"--output={tmp_path}/out.csv"]
    assert helpers.command("predict", *flags, "--explain") == 0
    answers = helpers.read_csv(tmp_path / "out.csv")[-60:]
    evidence = [json.loads(row["evidence"]) for row in answers]
    assert {own[0] for own in evidence} == {"awful", "poor", "great", "fine"}
    assert mscl_jax.load(run).explain([answers[0]["text"]], 1)[0][0][0] == evidence[0][0]

    assert helpers.command("analyze", f"--workdir={run}", "--examples=5") == 0
    first = json.loads((run / "analysis/analysis.json").read_text())["runs"][0]["shortcuts"][0]
    assert (first["word"], first["domain"], first["label"]) == ("zorblat", "books", "good")


@pytest.mark.parametrize("tail", [0, 5])
@pytest.mark.parametrize("encoder", ["transformer", "byte_cnn", "ngrams"])
def test_only_what_the_model_reads_is_searched(encoder, tail, encoder_flags, tmp_path):
    flags = encoder_flags.get(encoder, encoder_flags["byte_cnn"] | helpers.SVM)
    flags = flags | {"train.max_steps": 1, "encoder.tail_length": tail, "ngrams.max_characters": 60}
    assert helpers.train(tmp_path, flags) == 0
    model, middle = mscl_jax.load(tmp_path), " ".join(f"w{n}" for n in range(150_000))
    text = f"a great doll {middle} it was poor"
    read = part_read(model._bundle, text)
    assert len(read) < 100
    np.testing.assert_allclose(*model.predict_proba([text, read]), atol=1e-6)
    assert model.explain([text]) == model.explain([read])


@pytest.mark.parametrize(
    "text", ["กาแฟแก้วนี้อร่อยมาก", "ອາຫານແຊບຫຼາຍ", "ម្ហូបនេះឆ្ងាញ់ណាស់", "အစားအစာကောင်းတယ်"]
)
def test_a_script_without_spaces_is_cut_into_short_runs(text):
    runs = list(words_of(text))
    assert len(runs) > 1 and "".join(runs) == text
