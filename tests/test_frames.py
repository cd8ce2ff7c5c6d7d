"""Frames of every library, and texts that hold the joint of a pair."""

import datasets
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import mscl_jax
from mscl_jax.data.examples import Example, Examples
from mscl_jax.data.labels import LabelSet
from mscl_jax.data.texts import Pair
from mscl_jax.data.tokenizers import ByteTokenizer, VocabularyTokenizer
from mscl_jax.estimator import TextClassifier
from mscl_jax.reading.python_values import texts_of
from tests import helpers
from tests.reading.files import rows

SVM = {"method": "erm", "encoder.name": "ngrams", "ngrams.training": "svm", "ngrams.buckets": 4096}
TEXTS, LABELS = map(list, zip(*(row[:2] for row in helpers.toy_rows()), strict=True))
PROBES = ["it is great", "it is awful"]
FRAMES = {
    "pandas": pd.DataFrame,
    "polars": pl.DataFrame,
    "arrow": pa.table,
    "datasets": datasets.Dataset.from_dict,
}
each_library = pytest.mark.parametrize("frame", FRAMES.values(), ids=FRAMES)


@pytest.fixture(scope="module")
def model():
    return mscl_jax.fit(data={"text": TEXTS, "label": LABELS}, settings=SVM)


@each_library
def test_a_frame_trains_and_predicts_as_lists_do(frame, model):
    data, expected = frame({"text": TEXTS, "label": LABELS}), model.predict_proba(PROBES)
    estimator = TextClassifier(settings=SVM).fit(data["text"], data["label"])
    for fitted in [mscl_jax.fit(data=data, settings=SVM), estimator]:
        for texts in [frame({"text": PROBES}), frame({"text": PROBES})["text"]]:
            np.testing.assert_allclose(fitted.predict_proba(texts), expected, atol=1e-6)
    with pytest.raises(mscl_jax.UserError, match="row 1: the text is missing"):
        model.predict(frame({"text": ["fine", None]}))


@each_library
def test_a_frame_gives_lists_of_labels_and_columns_of_marks(frame):
    lists = [
        [label, "long"] if len(t) % 2 else [label] for t, label in zip(TEXTS, LABELS, strict=True)
    ]
    data = frame({"text": TEXTS, "label": lists})
    fitted = mscl_jax.fit(data=data, settings=SVM | {"data.multi_label": True})
    assert fitted.labels == ("bad", "good", "long")
    marks = frame({name: [int(name == label) for label in LABELS] for name in ["good", "bad"]})
    estimator = TextClassifier(settings=SVM).fit(TEXTS, marks)
    assert list(estimator.classes_) == ["good", "bad"]
    assert estimator.predict(PROBES).tolist() == [[1, 0], [0, 1]]


@each_library
def test_a_frame_is_read_by_a_models_columns_if_it_has_them(frame):
    data = frame({"answer": ["b"], "query": ["a"]})
    assert texts_of(data, True) == texts_of(data, True, ["x", "y"]) == [Pair("b", "a")]
    for trained in [["query", "answer"], ["", "answer"]]:
        assert texts_of(data, True, trained) == [Pair("a", "b")]
    assert texts_of(data, False, ["query,answer"]) == ["a\nb"]
    with pytest.raises(mscl_jax.UserError, match="no column named 'title'"):
        texts_of(data, False, ["title,answer"])


def test_pandas_columns_of_any_kind():
    mixed = pd.DataFrame({0: pd.Series(["a", 7, 1.5], dtype=object)})
    assert texts_of(mixed) == texts_of(mixed[0].astype("category")) == ["a", "7", "1.5"]
    with pytest.raises(mscl_jax.UserError, match="share a name"):
        mscl_jax.fit(data=pd.DataFrame([["a", "b", "c"]], columns=["text", "text", "label"]))


def test_a_class_label_gives_its_names_in_python_and_in_parquet(tmp_path):
    data = datasets.Dataset.from_dict({"text": [*TEXTS, "?"], "label": [*LABELS, "left out"]})
    data = data.class_encode_column("label").select(range(len(TEXTS))[::-1])
    assert mscl_jax.fit(data=data, settings=SVM).labels == ("bad", "good")
    data.to_parquet(tmp_path / "a.parquet")
    assert [row[1] for row in rows(tmp_path / "a.parquet")] == LABELS[::-1]
    with pytest.raises(mscl_jax.UserError, match="one split"):
        mscl_jax.fit(data=datasets.DatasetDict(train=data))


def test_sample_weights_decide_between_rows_that_disagree():
    texts = [f"{word} item {n}" for n in range(40) for word in ["odd", "odd old", "new"]]
    for weights, answer in [([1, 0, 1], "a"), ([0, 1, 1], "b")]:
        fitted = TextClassifier(settings=SVM).fit(
            texts, ["a", "b", "c"] * 40, sample_weight=np.tile(weights, 40)
        )
        assert list(fitted.predict(["odd item", "odd old item"])) == [answer] * 2
    with pytest.raises(mscl_jax.UserError, match="row 1: the weight is '-1'"):
        TextClassifier(settings=SVM).fit(PROBES, ["a", "b"], sample_weight=[1, -1])


def test_a_unit_separator_in_a_single_text_is_a_space(model, tmp_path):
    spaced, joined = "no 7 it is great", "no 7\x1fit is\x1fgreat"
    model.save(tmp_path / "model")
    flags = [f"--model={tmp_path / 'model'}", "--format=onnx", f"--output={tmp_path / 'onnx'}"]
    assert helpers.command("export", *flags) == 0
    for one in [model, mscl_jax.load(tmp_path / "onnx")]:
        np.testing.assert_array_equal(one.predict_proba([joined]), one.predict_proba([spaced]))
        assert one.explain([joined]) == one.explain([spaced])
    for tokenizer in [ByteTokenizer(30), VocabularyTokenizer.of_words([spaced], 9, True, 30)]:
        np.testing.assert_array_equal(*(tokenizer.encode([text]).ids for text in [joined, spaced]))


def test_pairs_and_sets_are_hashed_as_stored_runs_hashed_them():
    typed = Example(Pair("a\x1fb", "c"), LabelSet.of("yx", "z"), "a")
    written = Example("a b\x1fc", "\x1ez\x1fx\x1fy", "a")
    assert Examples.of([typed]).digest() == Examples.of([written]).digest()


def test_an_estimator_takes_nan_for_an_unknown_mark():
    marks = np.array([[label == "good", label == "bad"] for label in LABELS], float)
    marks[0, 0] = np.nan
    assert TextClassifier(settings=SVM).fit(TEXTS, marks).predict(PROBES).tolist() == [
        [1, 0],
        [0, 1],
    ]


@pytest.mark.parametrize(("column", "pair"), [("Review", ""), ("premise", "claim")])
def test_a_text_column_that_was_found_comes_before_one_named_text(column, pair):
    data = {column: TEXTS, "claim": ["so"] * len(TEXTS), "label": LABELS}
    fitted = mscl_jax.fit(data=data, settings=SVM | {"data.pair_column": pair})
    probes = pl.DataFrame({"text": PROBES[::-1], column: PROBES, "claim": ["so", "so"]})
    assert fitted.predict(probes) == ["good", "bad"]
    assert fitted.predict(probes.drop(column)[["text", *filter(None, [pair])]]) == ["bad", "good"]


def test_a_model_reads_a_frame_by_the_columns_that_it_trained_on():
    data = {"title": TEXTS, "text": ["see above"] * len(TEXTS), "label": LABELS}
    fitted = mscl_jax.fit(data=data, settings=SVM | {"data.text_column": "title,text"})
    assert fitted.predict(pl.DataFrame({"text": ["", ""], "title": PROBES})) == ["good", "bad"]
    with pytest.raises(mscl_jax.UserError, match="no column named 'title'"):
        fitted.predict(pl.DataFrame({"text": PROBES}))
