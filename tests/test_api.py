import copy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.model_selection import LeaveOneGroupOut, cross_validate
from sklearn.pipeline import Pipeline

import mscl_jax
from mscl_jax.estimator import TextClassifier
from tests import helpers

FRAME = pd.DataFrame(helpers.toy_rows(), columns=["Review", "label", "domain"])


@pytest.fixture(scope="module")
def settings(encoder_flags):
    chosen = {k: v for k, v in encoder_flags["word_cnn"].items() if not k.startswith("data.")}
    return chosen | {"train.learning_rate": 0.05, "train.epochs": 4, "train.checkpoint_every": 0}


def test_a_dataframe_trains_as_its_file_does_and_the_model_moves(settings, reviews, tmp_path):
    settings = settings | {"data.target": "toys"}
    model = mscl_jax.fit(data=FRAME, settings=settings)
    assert helpers.train(tmp_path / "run", settings | {"data.path": reviews}, "custom") == 0
    assert {"format_version": 2, **model.results} == helpers.results(tmp_path / "run")

    model.save(tmp_path / "saved")
    toys, loaded = FRAME[FRAME.domain == "toys"], mscl_jax.load(tmp_path / "saved")
    assert (toys.label == loaded.predict(toys.Review)).mean() == model.results["targets"]["toys"][
        "accuracy"
    ]
    np.testing.assert_array_equal(loaded.embed(toys[["Review"]]), model.embed(toys.Review))
    assert (loaded.predict([]), loaded.predict_proba([]).shape) == ([], (0, 2))
    with pytest.raises(mscl_jax.UserError, match="from 0 to 1"):
        loaded.predict(["a"], threshold=80)
    assert loaded.predict(toys) == loaded.predict(toys.Review)
    for mistake in ["one text", toys.drop(columns="Review"), None]:
        with pytest.raises(mscl_jax.UserError, match="list or a column"):
            loaded.predict(mistake)


def test_a_missing_label_is_refused_with_its_row(settings):
    with pytest.raises(mscl_jax.UserError, match="row 3: the label is empty"):
        mscl_jax.fit(
            data=FRAME.assign(label=FRAME.label.where(FRAME.index != 3)), settings=settings
        )


def test_leave_one_group_out_works_with_any_kind_of_label(settings):
    frame = FRAME[FRAME.domain != "toys"]
    outcome = cross_validate(
        TextClassifier(settings=settings | {"method": "adv"}),
        frame.Review,
        np.where(frame.label == "good", 2, 10),
        groups=frame.domain,
        params={"domains": frame.domain},
        cv=LeaveOneGroupOut(),
        scoring="roc_auc",
        error_score="raise",
        return_estimator=True,
    )
    assert len(outcome["test_score"]) == 3 and outcome["test_score"].min() > 0.9
    copied, texts = copy.deepcopy(outcome["estimator"][0]), ["it is great", "it is awful"]
    assert (list(copied.predict(texts)), copied.model_.predict(texts)) == ([2, 10], ["2", "10"])


def test_the_estimator_keeps_the_labels_that_its_settings_name(settings):
    settings = settings | {"train.epochs": 1, "train.learning_rate": 1e-3}
    named = settings | {"data.positive_label": "bad", "train.class_weights": "good:9"}
    ours = TextClassifier(settings=named).fit(FRAME.Review, FRAME.label, FRAME.domain).model_
    assert ours.results == mscl_jax.fit(data=FRAME, settings=named).results
    assert ours.results["validation"]["positive_label"] == ours._bundle.task.positive_label == "bad"
    with pytest.raises(mscl_jax.UserError, match="positive_label"):
        TextClassifier(settings={"data.positive_label": 3}).fit(FRAME.Review, FRAME.label)


@pytest.mark.parametrize(
    "text", [np.nan, None, pd.NA, ("a", "b"), ["to", "kens"], {"text": "a"}, np.ones(2), object()]
)
def test_every_entry_point_refuses_what_is_no_text(text):
    texts, labels = ["fine", text], ["a", "b"]
    model = mscl_jax.load(Path(__file__).parent / "fixtures" / "bundle_v1")
    for call in [
        lambda: model.predict(texts),
        lambda: model.embed(pd.Series(texts)),
        lambda: mscl_jax.fit(data={"text": texts, "label": labels}),
        lambda: TextClassifier().fit(texts, labels),
    ]:
        with pytest.raises(mscl_jax.UserError, match="row 1: the text"):
            call()


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (np.array([1, np.nan]), "row 1: the label is empty"),
        (["a", pd.NA], "row 1: the label is empty"),
        ([["a"], ["a", "b"]], "data.multi_label"),
        (["Late", "late"], "nearly the same"),
        (["a"], "differ in length"),
    ],
)
def test_the_estimator_checks_labels_as_a_file_is_checked(labels, message):
    with pytest.raises(mscl_jax.UserError, match=message):
        TextClassifier().fit(["one", "two"], labels)


def test_a_search_reaches_single_settings_and_leaves_the_original_alone():
    original = Pipeline([("model", TextClassifier(settings={"seed": 1}))])
    changed = clone(original).set_params(model__train__epochs=2, **{"model__scl.weight": 0.5})
    assert clone(changed)["model"].settings == {"seed": 1, "train.epochs": 2, "scl.weight": 0.5}
    assert changed.get_params()["model__train__epochs"] == 2
    assert original["model"].settings == {"seed": 1}
    with pytest.raises(mscl_jax.UserError, match=r"Did you mean 'train\.epochs'"):
        original.set_params(model__train__epoch=2)
