"""The entailment head, held to transformers' classifier on each text and description."""

import json

import numpy as np
import pytest
import torch
import transformers
from scipy.special import expit, softmax

import mscl_jax
from mscl_jax.core.devices import data_mesh
from mscl_jax.core.errors import UserError
from mscl_jax.data.texts import Pair
from mscl_jax.encoders.base import EncoderRequest, configure_encoder
from mscl_jax.encoders.compute import Compute
from mscl_jax.encoders.config import EncoderConfig
from mscl_jax.encoders.entailment import USUAL_CHECKPOINT, with_hypotheses
from mscl_jax.estimator import TextClassifier
from mscl_jax.models.forward_pass import Vectorizer
from mscl_jax.racing import portfolio
from tests import helpers
from tests.helpers import command, train, write_csv

VERDICTS = {"id2label": {0: "neutral", 1: "CONTRADICTION", 2: "ENTAILMENT"}}
TEXTS = ["the novel was very poor", "", "my drill is fine and it is a great drill"]
PAIRS = [(TEXTS[0], "a doll"), ("it", ""), (TEXTS[2], "actor")]
SENTENCES = {"bad": "it is awful", "good": "it was very very great"}
OF_PAIRS = {"bad": "{pair} is awful", "good": "the great {pair} was fine"}


def save(folder, family, **settings):
    head = "AutoModelForSequenceClassification"
    helpers.save_tiny_model(folder, family, head, **VERDICTS | settings, initializer_range=0.3)
    helpers.save_tiny_tokenizer(folder)
    transformers.BertTokenizer.from_pretrained(folder).save_pretrained(folder)
    return folder


@pytest.fixture(scope="module")
def judge(tmp_path_factory):
    sizes = {"num_hidden_layers": 1, "vocab_size": 300, "max_position_embeddings": 300}
    return save(tmp_path_factory.mktemp("judge"), "bert", **sizes)


@pytest.fixture
def as_usual(judge, monkeypatch):
    for name in ["USUAL_CHECKPOINT", "SORTER"]:
        monkeypatch.setattr(f"mscl_jax.runs.described.{name}", str(judge))


def pytorch_odds(name, texts, sentences, rows=(2, 1)):
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(
        name, dtype=torch.float32
    ).eval()

    def odds(text, sentence):
        text, pair = (text, "") if isinstance(text, str) else text
        inputs = tokenizer([text], [sentence.format(pair=pair)], return_tensors="pt")
        if model.config.model_type != "bert":
            inputs.pop("token_type_ids", None)
        logits = model(**inputs).logits[0].detach().numpy()
        return logits[rows[0]] - logits[rows[1]]

    return np.array([[odds(text, sentence) for sentence in sentences] for text in texts])


def our_odds(name, texts, sentences, devices=1):
    config, is_pair = EncoderConfig(str(name), max_length=32), not isinstance(texts[0], str)
    source = configure_encoder(EncoderRequest(config)).load(EncoderRequest(config))
    source = with_hypotheses(source, config, sentences, is_pair)
    encoded = source.tokenizer.encode([Pair(*text) for text in texts] if is_pair else texts)
    dense = source.load_words([[sentence] for sentence in sentences])
    vectors = Vectorizer(source, Compute(), data_mesh(devices))(encoded)
    return vectors @ dense["kernel"] + dense["bias"]


@pytest.mark.parametrize(
    ("family", "settings"),
    [
        ("distilbert", {}),
        ("roberta", {"pad_token_id": 0, "type_vocab_size": 1}),
        ("modernbert", helpers.MODERNBERT | {"classifier_pooling": "mean"}),
        pytest.param("deberta-v2", helpers.DEBERTA, marks=pytest.mark.slow),
        pytest.param("mpnet", {}, marks=pytest.mark.slow),
    ],
)
def test_each_familys_odds_are_its_classifiers(family, settings, tmp_path):
    save(tmp_path, family, **settings)
    given = PAIRS * 3, [*OF_PAIRS.values()]
    np.testing.assert_allclose(
        our_odds(tmp_path, *given, devices=2), pytorch_odds(tmp_path, *given), atol=2e-4
    )


def test_a_middle_layers_means_follow_the_states_that_are_judged(tmp_path):
    save(tmp_path, "distilbert", num_hidden_layers=3)
    config, sentences = EncoderConfig(str(tmp_path), max_length=32), [*SENTENCES.values()]
    source = configure_encoder(EncoderRequest(config)).load(EncoderRequest(config))
    source = with_hypotheses(source, config, sentences, False, layer=2)
    vectors = Vectorizer(source, Compute(), data_mesh(1))(source.tokenizer.encode(TEXTS))
    dense = source.load_words([[sentence] for sentence in sentences])
    odds = vectors @ dense["kernel"] + dense["bias"]
    np.testing.assert_allclose(odds, pytorch_odds(tmp_path, TEXTS, sentences), atol=2e-4)

    tokenizer = transformers.AutoTokenizer.from_pretrained(tmp_path)
    model = transformers.AutoModel.from_pretrained(tmp_path, output_hidden_states=True).eval()
    means = [
        model(tokenizer([text], [sentence], return_tensors="pt").input_ids).hidden_states[2].mean(1)
        for text in TEXTS
        for sentence in sentences
    ]
    expected = torch.cat(means).detach().reshape(len(TEXTS), -1)
    np.testing.assert_allclose(np.hsplit(vectors, 2)[1], expected, atol=2e-4)


def test_one_reading_serves_the_head_with_a_middle_layer_and_without(
    reviews, tmp_path, monkeypatch
):
    sizes = {"num_hidden_layers": 3, "vocab_size": 300, "max_position_embeddings": 300}
    settings = {"encoder.name": str(save(tmp_path, "bert", **sizes)), "train.head_cost": 1.0}
    settings["data.path"] = str(reviews)
    monkeypatch.setenv("MSCL_CACHE_DIR", str(tmp_path / "cache"))
    wide = mscl_jax.fit("entailment", settings=settings | {"entailment.layer": 2})
    read = sorted(tmp_path.glob("cache/vectors/*/*"))
    narrow = mscl_jax.fit("entailment", settings=settings)
    assert read and sorted(tmp_path.glob("cache/vectors/*/*")) == read
    for name, model in {"wide": wide, "narrow": narrow}.items():
        model.save(tmp_path / name)
        assert command("export", f"--model={tmp_path / name}", f"--output={tmp_path}/x{name}") == 0
        exported = mscl_jax.load(tmp_path / f"x{name}").predict_proba(TEXTS)
        np.testing.assert_allclose(exported, model.predict_proba(TEXTS), atol=0.02)


@pytest.mark.hub
def test_the_usual_checkpoint_gives_transformers_odds():
    pairs = [("Nobody should be told what to believe!", "Atheism"), ("Lovely.", "the new café")]
    given = pairs, ["The author is in favor of {pair}.", "{pair} is bad, it says."]
    theirs = pytorch_odds(USUAL_CHECKPOINT, *given, rows=(0, 1))
    np.testing.assert_allclose(our_odds(USUAL_CHECKPOINT, *given), theirs, atol=2e-3)


@pytest.mark.parametrize(("texts", "sentences"), [(TEXTS, SENTENCES), (PAIRS, OF_PAIRS)])
def test_descriptions_alone_make_a_model_that_exports(texts, sentences, judge, as_usual, tmp_path):
    table = write_csv(tmp_path / "labels.csv", sentences.items(), ["label", "description"])
    flags = f"--descriptions={table}", f"--workdir={tmp_path}/run"
    assert command("auto", *flags) == 0 and command("auto", *flags) == 2
    assert command("export", f"--model={tmp_path}/run", f"--output={tmp_path}/export") == 0
    expected = softmax(pytorch_odds(judge, texts, sentences.values()), axis=1)
    for name in ["run", "export"]:
        found = mscl_jax.load(tmp_path / name).predict_proba(texts)
        np.testing.assert_allclose(found, expected, atol=1e-4)


def test_with_several_labels_each_has_the_mean_odds_of_its_sentences(judge, as_usual):
    sentences = {"bad": ["it is awful", "poor"], "good": "great"}
    settings = {"data.multi_label": True, "entailment.descriptions": json.dumps(sentences)}
    odds = pytorch_odds(judge, TEXTS, ["it is awful", "poor", "great"])
    expected = expit(np.column_stack([odds[:, :2].mean(axis=1), odds[:, 2]]))
    found = mscl_jax.auto(settings=settings).predict_proba(TEXTS)
    np.testing.assert_allclose(found, expected, atol=1e-4)


MANY = {
    f"{thing} {view}": [f"the {thing} was {view}"] + [f"a very {view} {thing}"] * (thing == "doll")
    for thing in ["novel", "drill", "doll", "actor"]
    for view in ["poor", "fine", "great", "awful"]
}


def pytorch_shortlisted(sorter, judge, text, is_multi_label):
    tokenizer = transformers.AutoTokenizer.from_pretrained(sorter)
    encoder = transformers.AutoModel.from_pretrained(sorter).eval()

    def vector(words):
        states = encoder(tokenizer([words], return_tensors="pt").input_ids).last_hidden_state
        return states.mean(1).detach()

    sentences = sorted(set().union(*MANY.values()))
    cosines = {s: torch.cosine_similarity(vector(text), vector(s)).item() for s in sentences}
    listed = sorted(sentences, key=cosines.get, reverse=True)[:8]
    odds = dict(zip(listed, pytorch_odds(judge, [text], listed)[0], strict=True))
    unread, scale = min(0, *odds.values()) - 3, 0 if is_multi_label else 20
    return [max(odds.get(s, unread) + scale * cosines[s] for s in MANY[n]) for n in sorted(MANY)]


@pytest.mark.parametrize("is_multi_label", [False, True])
def test_many_descriptions_are_shortlisted_for_each_text(is_multi_label, judge, as_usual, tmp_path):
    settings = {"data.multi_label": is_multi_label, "entailment.descriptions": json.dumps(MANY)}
    mscl_jax.auto(settings=settings, workdir=tmp_path / "run")
    assert command("export", f"--model={tmp_path}/run", f"--output={tmp_path}/export") == 0
    logits = np.array([pytorch_shortlisted(judge, judge, text, is_multi_label) for text in TEXTS])
    ours, exported = (mscl_jax.load(tmp_path / name) for name in ["run", "export"])
    expected = expit(logits) if is_multi_label else softmax(logits, axis=1)
    np.testing.assert_allclose(ours.predict_proba(TEXTS), expected, atol=1e-4)
    texts = [*TEXTS, "a fine [SEP] doll", "the great novel was poor " * 80]
    np.testing.assert_allclose(exported.predict_proba(texts), ours.predict_proba(texts), atol=1e-4)


@pytest.mark.hub
def test_the_usual_checkpoints_find_the_topic_among_many():
    topics = "music sport food travel money health law weather art science war school cars pets"
    sentences = {n: f"This is about {n}." for n in [*topics.split(), "films", "books", "gardens"]}
    texts = ["My puppy will not stop barking.", "It will rain all week.", "She scored a late goal."]
    model = mscl_jax.auto(descriptions=sentences)
    assert list(model.predict(texts)) == ["pets", "weather", "sport"]


def test_a_shortlisting_model_learns_from_rows_and_refuses_what_it_would_cut(as_usual, tmp_path):
    texts = [row[0] for row in helpers.toy_rows()][:24]
    rows = {"text": texts, "label": ["doll fine"] * len(texts)}
    mscl_jax.update(mscl_jax.auto(descriptions=MANY), rows).save(tmp_path / "updated")
    assert set(mscl_jax.load(tmp_path / "updated").predict(texts)) == {"doll fine"}
    with pytest.raises(UserError, match="may have 128 tokens"):
        mscl_jax.auto(descriptions=MANY | {"long": "very " * 130})
    with pytest.raises(UserError, match="2001 descriptions, and a model takes at most 2000"):
        mscl_jax.auto(descriptions={f"label {n}": f"It is about {n}." for n in range(2001)})


def test_it_is_fine_tuned_with_a_table_that_holds_the_descriptions_words(
    judge, tiny_flags, tmp_path
):
    rows = [[text.replace("very", "a"), *rest] for text, *rest in helpers.toy_rows()]
    flags = tiny_flags | {"encoder.name": judge, "model.head": "entailment", "train.epochs": 1}
    flags |= {"entailment.descriptions": json.dumps(SENTENCES), "encoder.dropout": 0}
    flags |= {"data.path": write_csv(tmp_path / "rows.csv", rows), "method": "erm"}
    for name in [True, False]:
        assert train(tmp_path / str(name), flags | {"train.compact_embeddings": name}) == 0
    compact, whole = ([r["loss"] for r in helpers.logged(tmp_path / n) if "loss" in r]
                      for n in ["True", "False"])  # fmt: skip
    assert compact and compact == pytest.approx(whole, abs=1e-5)
    helpers.assert_predicts_its_target_loss(tmp_path / "True", flags["data.path"], tmp_path / "out")


def test_with_descriptions_it_races_and_scikit_learn_keeps_them_with_their_labels(
    judge, reviews, monkeypatch, tmp_path
):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    family = portfolio.english()._replace(entailing=[portfolio.Encoder(str(judge), 0)])
    monkeypatch.setattr(portfolio, "english", lambda: family)
    raced = mscl_jax.auto(reviews, "1h", descriptions={"good": SENTENCES["good"]}).results
    (entry,) = [entry for entry in raced["candidates"] if entry["name"].endswith("entailment")]
    assert entry["rows"] > 0

    settings = {"encoder.name": str(judge), "entailment.descriptions": json.dumps(SENTENCES)}
    texts, labels, _ = zip(*helpers.toy_rows(), strict=True)
    ours = TextClassifier("entailment", settings=settings).fit(texts, labels)
    plain = mscl_jax.fit("entailment", {"text": texts, "label": labels}, settings=settings)
    np.testing.assert_allclose(ours.predict_proba(TEXTS), plain.predict_proba(TEXTS), atol=1e-4)


def test_a_table_without_labels_gets_the_checkpoints_own_answers(judge, tmp_path):
    flags = {"encoder.name": judge, "entailment.descriptions": json.dumps(SENTENCES)}
    table = write_csv(tmp_path / "texts.csv", [[row[0]] for row in helpers.toy_rows()], ["text"])
    flags |= {"data.path": table, "data.label_column": "none"}
    assert train(tmp_path / "run", flags, "entailment") == 0
    expected = softmax(pytorch_odds(judge, TEXTS, SENTENCES.values()), axis=1)
    found = mscl_jax.load(tmp_path / "run").predict_proba(TEXTS)
    np.testing.assert_allclose(found, expected, atol=1e-4)


def test_mistakes_are_explained(judge, tiny_bert, reviews, tmp_path, capsys):
    field = "entailment.descriptions"
    for settings, words in [
        ({"encoder.name": tiny_bert, "encoder.max_length": 16}, "not trained on entailment"),
        ({field: "good: great"}, "as JSON"),
        ({field: '{"good": [1]}'}, "as JSON"),
        ({field: '{"god": "great"}'}, "'good'"),
        ({field: json.dumps(OF_PAIRS)}, "pair column"),
        ({field: json.dumps({"good": "very " * 50})}, "Shorten it"),
        ({field: json.dumps({"good": [f"a {n}" for n in range(32)]})}, "at most 32"),
        ({"encoder.layer": 1}, "Unset encoder.layer"),
    ]:
        flags = {"encoder.name": judge, "data.path": reviews} | settings
        assert train(tmp_path / "run", flags, "entailment") == 2
        assert words in capsys.readouterr().err
