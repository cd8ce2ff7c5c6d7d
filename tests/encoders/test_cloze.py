import dataclasses
import json

import numpy as np
import pytest
import torch
import transformers
from sklearn.linear_model import LogisticRegression

import mscl_jax
from mscl_jax.core.devices import data_mesh
from mscl_jax.data.texts import Pair
from mscl_jax.encoders.base import EncoderRequest, configure_encoder
from mscl_jax.encoders.cloze import with_gap
from mscl_jax.encoders.compute import Compute
from mscl_jax.encoders.config import EncoderConfig, Pooling
from mscl_jax.estimator import TextClassifier
from mscl_jax.fitting.training import cloze_start
from mscl_jax.models.forward_pass import Vectorizer
from mscl_jax.networks.tasks.single_label import SingleLabel
from tests import helpers
from tests.helpers import train

TEMPLATE, WORDS = "{text} it was {mask} and", "good:great|fine,bad:awful"
TEXTS = ["the novel was very poor", "", "my drill is fine"]
ODD_WORD_HEAD = {"classifier_activation": "silu", "classifier_bias": True, "decoder_bias": False}


def load(name, template=None, **settings):
    config = EncoderConfig(str(name), **({"max_length": 24} | settings))
    source = configure_encoder(EncoderRequest(config)).load(EncoderRequest(config))
    return with_gap(source, config, template) if template else source


def vectors(source, texts):
    return Vectorizer(source, Compute(), data_mesh(1))(source.tokenizer.encode(texts))


def pytorch_scores(name, template, texts, words):
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    model = transformers.AutoModelForMaskedLM.from_pretrained(name, dtype=torch.float32).eval()
    filled = [template.format(text=text, mask=tokenizer.mask_token) for text in texts]
    inputs = tokenizer(filled, padding=True, return_tensors="pt", return_token_type_ids=False)
    logits = model(**inputs).logits[inputs["input_ids"] == tokenizer.mask_token_id].detach().numpy()
    ids = [[tokenizer.encode(f" {w}", add_special_tokens=False) for w in group] for group in words]
    return np.stack([np.mean([logits[:, at].mean(axis=1) for at in group], 0) for group in ids], 1)


def assert_scores_match(name, template, texts, words):
    source = load(name, template)
    dense = source.load_words(words)
    ours = vectors(source, texts) @ dense["kernel"] + dense["bias"]
    np.testing.assert_allclose(ours, pytorch_scores(name, template, texts, words), atol=2e-4)


@pytest.mark.parametrize(
    ("family", "settings"),
    [
        ("bert", {"tie_word_embeddings": False}),
        ("distilbert", {}),
        ("roberta", {"pad_token_id": 0}),
        ("modernbert", helpers.MODERNBERT),
        ("modernbert", helpers.MODERNBERT | ODD_WORD_HEAD),
        pytest.param("deberta-v2", helpers.DEBERTA | {"legacy": False}, marks=pytest.mark.slow),
        pytest.param("deberta-v2", helpers.DEBERTA, marks=pytest.mark.slow),
    ],
)
def test_the_words_scores_are_the_masked_language_models(family, settings, tmp_path):
    helpers.save_tiny_model(tmp_path, family, "AutoModelForMaskedLM", **settings)
    helpers.save_tiny_tokenizer(tmp_path)
    transformers.BertTokenizer.from_pretrained(tmp_path).save_pretrained(tmp_path)
    assert_scores_match(tmp_path, TEMPLATE, TEXTS, [["great", "very fine"], ["awful"]])


@pytest.mark.parametrize(
    ("head", "settings", "message"),
    [
        ("AutoModelForSequenceClassification", {}, "no masked-word head"),
        ("AutoModelForMaskedLM", {"classifier_activation": "mish"}, "activation 'mish'"),
    ],
)
def test_a_modernbert_whose_head_is_of_no_use_is_still_an_encoder(
    head, settings, message, tmp_path
):
    helpers.save_tiny_model(tmp_path, "modernbert", head, **helpers.MODERNBERT, **settings)
    helpers.save_tiny_tokenizer(tmp_path)
    transformers.BertTokenizer.from_pretrained(tmp_path).save_pretrained(tmp_path)
    load(tmp_path)
    with pytest.raises(mscl_jax.UserError, match=message):
        load(tmp_path, TEMPLATE)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (["very fine novel"], ["novel fine very"]),
        (["great"], ["GRÉAT"]),
        (["great", "fine"], ["fine", "great"]),
        (["great", "fine"], ["fine great"]),
        (["fine"], ["fine fine fine"]),
    ],
)
def test_labels_whose_scores_would_always_tie_are_refused(first, second, masked_bert):
    load_words = load(masked_bert, TEMPLATE).load_words
    assert load_words([first, ["awful"], [*second, "poor"]])["bias"].shape == (3,)
    with pytest.raises(mscl_jax.UserError, match=f"{first[0]}.* and '{second[0]}.*cloze.words"):
        load_words([first, ["awful"], second])


@pytest.mark.hub
def test_the_real_roberta_scores_words_as_pytorch_does():
    words = [["great", "unputdownable"], ["terrible"]]
    texts = ["Broke in a week.", "Großartig! 🙂"]
    assert_scores_match("FacebookAI/roberta-base", "{text} It was {mask}.", texts, words)


def spelt(source, text):
    words = {at: word for word, at in source.tokenizer.vocabulary().items()}
    return " ".join(words[at] for at in source.tokenizer.encode([text]).ids)


def test_only_the_text_is_cut_and_it_cannot_add_a_gap(masked_bert):
    source = load(masked_bert, "my {text} was {mask}", max_length=9, tail_length=1)
    long = "[MASK] the novel is " + "very " * 500 + "poor"
    assert spelt(source, long) == "[CLS] my the novel is poor was [MASK] [SEP]"
    pairs = load(masked_bert, "{pair} {mask} {text}", max_length=8)
    cut = spelt(pairs, Pair("a drill is very fine", "the doll"))
    assert cut == "[CLS] the doll [MASK] a drill is [SEP]"


@pytest.mark.parametrize("template", [None, "{text} {mask}"])
def test_windows_give_the_mean_of_their_vectors_by_length(template, masked_bert):
    words = ["the", "novel", "was", "very", "poor", "and", "my", "drill"]
    length = 5 + bool(template)
    windowed = load(masked_bert, template, max_length=length, windows=4)
    pieces = [" ".join(words[at : at + 3]) for at in [0, 3, 6]]
    each = vectors(load(masked_bert, template, max_length=length), pieces)
    expected = [each[0], np.average(each, 0, [length, length, length - 1])]
    np.testing.assert_allclose(vectors(windowed, [pieces[0], " ".join(words)]), expected, atol=1e-5)
    assert windowed.tokenizer.share_truncated(["a " * 12, "a " * 13]) == 0.5


def test_a_sentence_model_gets_its_own_pooling_and_prefix(masked_bert, tmp_path):
    for path in masked_bert.iterdir():
        (tmp_path / path.name).symlink_to(path)
    with pytest.raises(mscl_jax.UserError, match="no sentence-transformers model"):
        load(tmp_path, pooling=Pooling.OWN)
    (tmp_path / "pool").mkdir()
    files = {
        "modules.json": [{"type": "sentence_transformers.models.Pooling", "path": "pool"}],
        "pool/config.json": {"pooling_mode_cls_token": False, "pooling_mode_mean_tokens": True},
        "config_sentence_transformers.json": {"prompts": {"q": "my "}, "default_prompt_name": "q"},
    }
    for name, content in files.items():
        (tmp_path / name).write_text(json.dumps(content))
    source = load(tmp_path, pooling=Pooling.OWN)
    assert (source.spec.readout.kind, spelt(source, "doll")) == ("mean", "[CLS] my doll [SEP]")
    (tmp_path / "pool/config.json").write_text('{"pooling_mode_max_tokens": true}')
    with pytest.raises(mscl_jax.UserError, match="pools by max_tokens"):
        load(tmp_path, pooling=Pooling.OWN)


@pytest.mark.hub
def test_e5_gets_its_prefix_and_mean_pooling():
    source = load("intfloat/e5-small-v2", pooling=Pooling.OWN)
    assert (source.spec.readout.kind, spelt(source, "Hello")) == (
        "mean",
        "[CLS] query : hello [SEP]",
    )


@pytest.fixture
def cloze_flags(tiny_flags, masked_bert):
    cloze = {"model.head": "cloze", "cloze.template": TEMPLATE, "cloze.words": WORDS}
    return tiny_flags | cloze | {"encoder.name": masked_bert, "encoder.max_length": 20}


@pytest.mark.parametrize(
    "method", ["gen", "moe", *(pytest.param(m, marks=pytest.mark.slow) for m in ["erm", "cond"])]
)
def test_every_architecture_starts_as_the_checkpoint(method, cloze_flags, masked_bert, tmp_path):
    flags = cloze_flags | {"method": method, "train.epochs": 0, "cloze.start": "raw"}
    assert train(tmp_path, flags) == 0
    model = mscl_jax.load(tmp_path)
    model._bundle = dataclasses.replace(model._bundle, temperature=1.0)
    expected = pytorch_scores(masked_bert, TEMPLATE, TEXTS, [["awful"], ["great", "fine"]])
    ours = np.log(model.predict_proba(TEXTS))
    np.testing.assert_allclose(np.diff(ours), np.diff(expected), atol=1e-4)


def test_where_the_words_say_nothing_the_fitted_start_is_a_logistic_regression():
    rng = np.random.default_rng(0)
    targets = rng.choice(3, 60, p=[0.6, 0.3, 0.1])
    vectors = (5 + rng.normal(size=(60, 4)) + 2 * np.eye(4)[targets]).astype(np.float32)
    silent = {"kernel": np.zeros((4, 3), np.float32), "bias": np.zeros(3, np.float32)}
    dense = cloze_start._fitted(SingleLabel(("a", "b", "c"), ()), silent, vectors, targets)

    centred = vectors - vectors.mean(axis=0)
    features = np.c_[centred / np.sqrt(centred.var(axis=0).sum()), np.full(60, 3)]
    peer = LogisticRegression(fit_intercept=False, tol=1e-8).fit(features, targets)
    ours = vectors @ dense["kernel"] + dense["bias"]
    np.testing.assert_allclose(ours, peer.decision_function(features), atol=0.01)


def test_a_table_without_labels_gives_a_model_centred_on_its_texts(cloze_flags, tmp_path, capsys):
    texts = [text for text, *_ in helpers.toy_rows()]
    table = helpers.write_csv(tmp_path / "texts.csv", [[text] for text in texts], ["text"])
    flags = cloze_flags | {"data.path": table, "data.target": "", "data.label_column": "none"}
    assert train(tmp_path / "run", flags | {"train.tuning": "frozen"}) == 0
    assert "nothing was scored" in capsys.readouterr().out
    assert mscl_jax.load(tmp_path / "run").predict(texts).count("good") == len(texts) // 2


def test_a_cloze_is_fine_tuned_with_the_queue_and_resumes(cloze_flags, reviews, tmp_path):
    flags = cloze_flags | {"method": "scl_memory", "train.learning_rate": 1e-2, "train.epochs": 6}
    folder = helpers.assert_resumes_exactly(flags, tmp_path, stop_at=5)
    assert helpers.results(folder)["targets"]["toys"]["accuracy"] > 0.8
    helpers.assert_predicts_its_target_loss(folder, reviews, tmp_path / "out.csv")
    assert helpers.command("export", f"--model={folder}", f"--output={tmp_path / 'hub'}") == 0


def test_the_estimator_keeps_each_labels_words(masked_bert):
    texts, labels, _ = zip(*helpers.toy_rows(), strict=True)
    settings = {
        "encoder.name": str(masked_bert),
        "encoder.max_length": 20,
        "encoder.tail_length": 0,
    }
    settings |= {"cloze.template": TEMPLATE, "cloze.words": WORDS, "cloze.start": "raw"}
    predicted = TextClassifier("few_shot", settings).fit(texts, labels).predict(texts)
    scores = pytorch_scores(masked_bert, TEMPLATE, texts, [["awful"], ["great", "fine"]])
    assert predicted.tolist() == np.array(["bad", "good"])[scores.argmax(axis=1)].tolist()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"encoder.name": "tiny_bert"}, "has no masked-word head"),
        ({"encoder.name": "word_cnn"}, "has no masked-word head"),
        ({"cloze.template": "{text} was"}, "needs {text} and {mask}"),
        ({"cloze.template": "{text} {mask} [MASK]"}, "would be another"),
        ({"cloze.template": "{text} {mask} {pair}"}, "data.pair_column"),
        ({"cloze.words": "good:great,bda:awful"}, "Did you mean 'bad'"),
        ({"cloze.words": "good:great"}, "does not know ['bad']"),
        ({"cloze.words": "good:very fine,bad:fine very"}, "cannot tell the labels"),
        ({"cloze.words": "great|fine"}, "LABEL:WORD"),
        ({"encoder.max_length": 6}, "leave room for the text"),
        ({"data.label_column": "none"}, "Unset data.target"),
        ({"model.head": "paper", "train.epochs": 0}, "train.epochs must be above 0"),
    ],
)
def test_mistakes_are_named_before_anything_is_written(
    change, message, cloze_flags, tiny_bert, tmp_path, capsys
):
    change = {name: tiny_bert if v == "tiny_bert" else v for name, v in change.items()}
    assert train(tmp_path / "run", cloze_flags | change) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "run").exists()


def test_a_language_that_the_encoder_lacks_is_warned_of(cloze_flags, tmp_path, capsys):
    rows = [["素晴らしい 本" if d == "books" else t, c, d] for t, c, d in helpers.toy_rows()]
    flags = {"data.path": helpers.write_csv(tmp_path / "mixed.csv", rows), "train.epochs": 0}
    assert train(tmp_path / "run", cloze_flags | flags | {"train.tuning": "frozen"}) == 0
    assert "does not know many of the tokens of books (100%)." in capsys.readouterr().err
