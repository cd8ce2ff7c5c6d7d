import collections
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.naive_bayes import MultinomialNB
from sklearn.svm import LinearSVC

import mscl_jax
from mscl_jax.data import ngram_hashing
from mscl_jax.data.ngram_hashing import NgramTokenizer
from mscl_jax.data.texts import Pair
from tests import helpers
from tests.helpers import train

NGRAMS = {"encoder.name": "ngrams", "method": "erm"}


def each(tokenizer, texts):
    encoded = tokenizer.encode(texts)
    return [ids.tolist() for ids in np.split(encoded.ids, encoded.starts[1:])]


@given(st.lists(st.text("ab C\n.é日", max_size=12), min_size=1, max_size=5))
def test_equal_n_grams_and_no_others_share_an_id(texts):
    def plain(text):
        spaced = f" {' '.join(text.lower().split())} "
        words = re.findall(r"\w+|\S", spaced)
        runs = [spaced[at : at + n] for n in [1, 3] for at in range(len(spaced) - n + 1)]
        return runs + [
            tuple(words[at : at + n]) for n in [1, 2] for at in range(len(words) - n + 1)
        ]

    def patterns(rows):
        """For each distinct n-gram, how often each text has it."""
        counts = [collections.Counter(row) for row in rows]
        return sorted([count[name] for count in counts] for name in set().union(*counts))

    tokenizer = NgramTokenizer([1, 3], [1, 2], 2**24, 100)
    assert patterns(each(tokenizer, texts)) == patterns(map(plain, texts))


def test_a_texts_ids_depend_on_nothing_else(monkeypatch):
    tokenizer = NgramTokenizer([2, 5], [1, 3], 1000, 20)
    texts = ["", "İ" * 50, Pair("a b", "c"), "x\udc80", "Cafe\u0301  au lait", "café au lait"]
    together = each(tokenizer, texts)
    assert together == [each(tokenizer, [text])[0] for text in texts]
    assert together[-1] == together[-2] and max(map(len, together)) <= tokenizer.max_length
    monkeypatch.setattr(ngram_hashing, "_CHUNK_CHARACTERS", 9)
    assert each(tokenizer, texts) == together
    first, second = each(tokenizer, [Pair("yes", "no"), Pair("no", "yes")])
    assert not set(first) <= set(second)


def test_the_hash_that_saved_models_depend_on_never_changes():
    assert each(NgramTokenizer([1, 2], [1, 2], 1000, 20), ["Hé 日"]) == [PINNED]


PINNED = [448, 455, 464, 360, 926, 741, 295, 1, 448, 488, 87, 9, 758, 448]


@pytest.fixture(scope="module")
def three_classes():
    rng = np.random.default_rng(0)
    words, labels = [f"w{n}" for n in range(30)], rng.integers(3, size=150)
    shares = rng.dirichlet(np.ones(30), 3)
    texts = [" ".join(rng.choice(words, 6, p=shares[label])) for label in labels]
    weights = rng.integers(1, 4, 150).astype(float)
    split = ["train"] * 100 + ["validation"] * 50
    return {"text": texts, "label": [f"c{n}" for n in labels], "split": split, "w": weights}


@pytest.mark.parametrize("training", ["counting", "svm"])
def test_the_linear_models_are_scikit_learns(training, three_classes):
    settings = NGRAMS | {"ngrams.training": training, "ngrams.characters": "", "ngrams.words": "1"}
    model = mscl_jax.fit("custom", three_classes, settings=settings | {"data.weight_column": "w"})
    texts, labels, weights = (three_classes[name][:100] for name in ["text", "label", "w"])
    new = three_classes["text"][100:]
    if training == "counting":
        features, peer = CountVectorizer(binary=True).fit(texts), MultinomialNB(alpha=0.1)
    else:
        features, peer = TfidfVectorizer(sublinear_tf=True).fit(texts), LinearSVC(C=0.5)
    peer.fit(features.transform(texts), labels, weights / weights.mean())
    scoring = peer.predict_log_proba if training == "counting" else peer.decision_function
    rows = features.transform(new)
    expected = scoring(rows) / (
        rows.getnnz(axis=1)[:, None] ** 0.5 if training == "counting" else 1
    )
    np.testing.assert_allclose(np.diff(model.embed(new)), np.diff(expected), atol=0.04)


@pytest.mark.parametrize("training", ["counting", "svm"])
def test_a_linear_model_is_saved_as_it_was_scored(training, tiny_flags, reviews, tmp_path):
    flags = tiny_flags | NGRAMS | {"ngrams.training": training, "train.balance": "both"}
    folder = tmp_path / "run"
    assert train(folder, flags) == 0
    assert helpers.results(folder)["targets"]["toys"]["accuracy"] > 0.9
    helpers.assert_predicts_its_target_loss(folder, reviews, tmp_path / "out.csv")
    (folder / "model/model.safetensors").write_bytes(b"cut")
    assert train(folder, flags) == 0
    helpers.assert_predicts_its_target_loss(folder, reviews, tmp_path / "again.csv")


@pytest.mark.parametrize("training", ["counting", "svm"])
def test_linear_models_take_pairs_and_several_labels(training):
    rows = helpers.toy_rows()
    order = np.random.default_rng(0).permutation(len(rows))
    frame = {"text": [row[0] for row in rows], "second": [rows[at][0] for at in order]}
    frame["label"] = [[a[1], f"then {rows[at][1]}"] for a, at in zip(rows, order, strict=True)]
    settings = {"ngrams.training": training, "data.pair_column": "second", "data.multi_label": True}
    model = mscl_jax.fit("custom", frame, settings=NGRAMS | settings)
    assert model.predict([("it was great", "it was awful")]) == [["good", "then bad"]]


def test_n_grams_learn_by_gradient_under_any_method(tiny_flags, reviews, tmp_path):
    flags = tiny_flags | NGRAMS | {"method": "gen_dg+scl_memory", "ngrams.buckets": 512}
    assert train(tmp_path / "run", flags | {"ngrams.characters": "", "train.epochs": 4}) == 0
    assert helpers.results(tmp_path / "run")["targets"]["toys"]["accuracy"] > 0.9
    helpers.assert_predicts_its_target_loss(tmp_path / "run", reviews, tmp_path / "out.csv")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"ngrams.training": "counting", "method": "scl"}, "method=erm"),
        ({"ngrams.characters": "", "ngrams.words": ""}, "both empty"),
        ({"ngrams.words": "1-2"}, "whole numbers"),
        ({"train.tuning": "lora"}, "not pretrained"),
        ({"encoder.windows": 2}, "for pretrained transformers"),
    ],
)
def test_mistakes_are_named(change, message, tiny_flags, tmp_path, capsys):
    assert train(tmp_path / "run", tiny_flags | NGRAMS | change) == 2
    assert message in capsys.readouterr().err
