"""Two texts a row, against transformers' tokenizers and models."""

import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st

import mscl_jax
from mscl_jax.data.texts import Pair
from mscl_jax.encoders import pretrained
from mscl_jax.estimator import TextClassifier
from tests import helpers

WORDS = st.lists(st.sampled_from(list(helpers.TOPICS.values())), min_size=1, max_size=20)


def pair_source(name, max_length):
    config, spec, _ = helpers.load_transformer(name)
    config.max_length = max_length
    return spec.for_pairs(pretrained.EncoderSource(spec, pretrained.load_tokenizer(config, spec)))


@pytest.fixture(scope="module", params=[12, 13])
def tokenizers(request, tiny_bert):
    theirs = transformers.AutoTokenizer.from_pretrained(tiny_bert)
    return pair_source(tiny_bert, request.param).tokenizer, theirs


@given(first=WORDS.map(" ".join), second=WORDS.map(" ".join))
def test_the_longer_text_is_cut_as_transformers_cuts_it(first, second, tokenizers):
    ours, theirs = tokenizers
    expected = theirs(first, second, truncation="longest_first", max_length=ours.max_length)
    assert ours.encode([Pair(first, second)]).ids.tolist() == expected["input_ids"]


@pytest.mark.hub
@pytest.mark.parametrize(
    "name", ["sentence-transformers/all-MiniLM-L6-v2", "FacebookAI/roberta-base"]
)
def test_real_encoders_get_their_own_separators_and_segments(name):
    pairs = [
        ("A man sleeps on a bench in the park, by the old pond.", "He rests."),
        ("Why?", "No."),
    ]
    source, params = pair_source(name, 16), helpers.load_transformer(name)[2]
    ids = [source.tokenizer.encode([Pair(*pair)]).ids.tolist() for pair in pairs]
    found = source.spec.build().apply({"params": params}, helpers.packed(ids))
    inputs = transformers.AutoTokenizer.from_pretrained(name)(
        pairs, truncation=True, max_length=16, padding=True, return_tensors="pt"
    )
    with torch.no_grad():
        expected = transformers.AutoModel.from_pretrained(name)(**inputs).last_hidden_state[:, 0]
    np.testing.assert_allclose(found, expected, atol=2e-4)


@pytest.fixture(scope="module")
def frame():
    rows = [[*text.split(" ", 2)[::2], label, domain] for text, label, domain in helpers.toy_rows()]
    return pd.DataFrame(rows, columns=["premise", "hypothesis", "label", "domain"])


@pytest.fixture(scope="module")
def flags(frame, tiny_flags, tmp_path_factory):
    """The table is large enough to be compacted, which renumbers the separator."""
    folder = tmp_path_factory.mktemp("pairs")
    helpers.save_tiny_model(folder, "bert", num_hidden_layers=1, vocab_size=300)
    helpers.save_tiny_tokenizer(folder)
    frame.to_csv(folder / "pairs.csv", index=False)
    settings = {"data.path": folder / "pairs.csv", "data.pair_column": "hypothesis"}
    return (
        tiny_flags
        | settings
        | {"encoder.name": folder, "method": "erm", "model.head": "huggingface"}
    )


@pytest.fixture(scope="module")
def run(flags, tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    assert helpers.train(folder, flags) == 0
    return folder


def test_training_sees_the_segments_that_prediction_does(flags):
    trainer = helpers.make_trainer(flags)
    params, model = trainer.initial_state().params["model"], trainer.learner.model
    tokens = trainer.batch(0).tokens
    tokens = tokens.replace(ids=tokens.ids[0], lengths=tokens.lengths[0])
    assert model.encoder_spec.separator != trainer.encoder.spec.separator
    found = model.apply({"params": params}, tokens, method="predict").features
    expected = trainer.bundle(params).predict(trainer.batches.texts(0)).features
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_the_commands_the_api_and_the_export_agree(run, flags, frame, tmp_path):
    helpers.assert_predicts_its_target_loss(run, flags["data.path"], tmp_path / "out.csv")

    model, columns = mscl_jax.load(run), frame[["premise", "hypothesis"]]
    pairs = [*map(tuple, columns.values[:5]), ("great [SEP] awful", "book " * 30), ("", "great")]
    np.testing.assert_allclose(
        model.predict_proba(columns)[:5], model.predict_proba(pairs)[:5], atol=1e-6
    )
    assert (
        helpers.command(
            "export", f"--model={run}", "--format=huggingface", f"--output={tmp_path / 'hf'}"
        )
        == 0
    )
    inputs = transformers.AutoTokenizer.from_pretrained(tmp_path / "hf")(
        pairs, truncation=True, padding=True, return_tensors="pt"
    )
    exported = transformers.AutoModelForSequenceClassification.from_pretrained(tmp_path / "hf")
    expected = exported(**inputs).logits.softmax(1).detach()
    np.testing.assert_allclose(model.predict_proba(pairs), expected, atol=1e-5)


@pytest.mark.parametrize("texts", [["one text"], [("a", "b", "c")], [("a", None)], [(None, None)]])
def test_a_model_of_pairs_takes_nothing_else(texts, run):
    with pytest.raises(mscl_jax.UserError, match=r"reads pairs|is missing"):
        mscl_jax.load(run).predict(texts)


def test_the_estimator_takes_two_columns(flags, frame):
    settings = {
        k: str(v) if k == "encoder.name" else v for k, v in flags.items() if k != "data.path"
    }
    estimator = TextClassifier("quickstart", settings).fit(frame.iloc[:, :2], frame["label"])
    assert set(estimator.predict([("great", "book"), ("awful", "book")])) <= {"good", "bad"}
    assert estimator.model_.results["train_size"] > 100


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"encoder.name": "byte_cnn"}, "cannot tell two texts apart"),
        ({"encoder.tail_length": 4}, "Unset encoder.tail_length"),
        ({"data.text_column": "hypothesis"}, "a pair needs two columns"),
        ({"data.pair_column": "answer"}, "no column named 'answer'"),
    ],
)
def test_what_cannot_read_pairs_says_so(settings, message, flags, tmp_path, capsys):
    assert helpers.train(tmp_path, flags | settings) == 2
    assert message in capsys.readouterr().err
