"""`update`, judged on rows of the new domain that it was not given."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import mscl_jax
from mscl_jax.estimator import TextClassifier
from mscl_jax.updating import updates
from tests import helpers
from tests.helpers import command, evaluate, write_csv
from tests.helpers.new_domains import columns, noisy_rows, source_rows

NEW, LATER = (noisy_rows("food", n, n, new_words=0.8, truthful=0.9) for n in [60, 400])
SPAM = [f"win {n} dollars now, click the link for your free prize" for n in range(10, 90, 7)]


@pytest.fixture(scope="module")
def old(tmp_path_factory):
    folder = tmp_path_factory.mktemp("old")
    data = write_csv(folder / "sources.csv", source_rows(100))
    assert helpers.train(folder / "run", helpers.SVM | {"data.path": data, "data.target": ""}) == 0
    return folder


def accuracy(model, rows=LATER):
    return model.evaluate(columns(rows))["accuracy"]


def only_refits(monkeypatch):
    monkeypatch.setattr(updates, "_WEIGHTS", ())


def test_a_few_rows_teach_a_new_domain_and_the_model_exports(old, tmp_path, capsys):
    new = write_csv(tmp_path / "new.csv", [*NEW, ["not looked at yet", "", "food"]])
    flags = f"--model={old}/run", f"--input={new}", f"--workdir={tmp_path}/updated"
    assert command("update", *flags) == 0
    assert "1 rows have no label" in capsys.readouterr().out
    results = json.loads((tmp_path / "updated/results.json").read_text())
    before, after = mscl_jax.load(old / "run"), mscl_jax.load(tmp_path / "updated")
    assert results["outcome"] == "corrected" and accuracy(after) > accuracy(before) + 0.15
    assert results["before"]["accuracy"] == evaluate(old / "run", new)["accuracy"]
    assert results["after"]["accuracy"] == pytest.approx(accuracy(after), abs=0.12)
    assert (
        accuracy(after, noisy_rows("a", 300, 1)) > accuracy(before, noisy_rows("a", 300, 1)) - 0.05
    )
    assert after.evaluate(columns(NEW + LATER))["trained_on"] == len(NEW)
    texts = columns(LATER)["text"]
    assert np.median(after.novelty(texts)) < np.median(before.novelty(texts))

    assert command("export", f"--model={tmp_path}/updated", f"--output={tmp_path}/export") == 0
    exported = mscl_jax.load(tmp_path / "export")
    np.testing.assert_allclose(exported.predict_proba(texts), after.predict_proba(texts), atol=1e-4)
    assert command("update", *flags) == 2
    assert "is in use" in capsys.readouterr().err


@pytest.mark.parametrize("seed", range(4))
def test_labels_by_chance_change_no_answer_and_are_not_reported_as_learned(old, seed):
    rng, data = np.random.default_rng(seed), columns(noisy_rows("e", 50, seed))
    data["label"] = rng.permutation(data["label"])
    before, texts = mscl_jax.load(old / "run"), columns(noisy_rows("e", 300, 9))["text"]
    after = mscl_jax.update(before, data)
    assert np.mean(np.array(after.predict(texts)) == before.predict(texts)) > 0.9
    assert after.results["after"]["accuracy"] < 0.7


def test_with_the_old_table_it_is_fitted_again_and_never_on_test_rows(old, monkeypatch):
    only_refits(monkeypatch)
    data = columns(NEW + LATER) | {"split": ["train"] * len(NEW) + ["test"] * len(LATER)}
    after = mscl_jax.update(old / "run", data, old_data=old / "sources.csv")
    assert after.results["outcome"] == "refitted" and after._bundle.kind == "linear"
    tested = after.results["test"]
    assert tested["after"]["accuracy"] == accuracy(after) > tested["before"]["accuracy"] + 0.15
    assert after.evaluate(data)["n"] == len(LATER)

    half = columns(source_rows(100)[::2])
    assert (
        "The old table has only"
        in mscl_jax.update(old / "run", data, old_data=half).results["notes"][-1]
    )


@pytest.mark.parametrize("kind", ["steps", "frozen"])
def test_a_network_in_an_ensemble_is_fitted_again_by_its_own_recipe(
    kind, old, encoder_flags, tmp_path, monkeypatch
):
    only_refits(monkeypatch)
    monkeypatch.setattr("mscl_jax.updating.judging._FOLDS", 2)
    frozen = {"train.tuning": "frozen", "train.head_cost": 1.0, "model.projection_size": 0}
    flags = encoder_flags["transformer"] | {"method": "erm", "train.epochs": 1, "data.target": ""}
    flags |= {"data.path": old / "sources.csv"} | (frozen if kind == "frozen" else {})
    assert helpers.train(tmp_path / "network", flags) == 0
    models = "--model", old / "run", tmp_path / "network"
    assert command("ensemble", *models, f"--output={tmp_path}/both") == 0
    before = mscl_jax.load(tmp_path / "both")
    mscl_jax.update(before, columns(NEW), old_data=old / "sources.csv", workdir=tmp_path / "new")
    after = mscl_jax.load(tmp_path / "new")
    assert accuracy(after) > accuracy(before) + 0.1
    first, second = (
        model._bundle.members[1].predict(["a"]).log_probabilities for model in [before, after]
    )
    assert not np.allclose(first, second)


def test_a_new_label_is_learned_from_three_rows_or_from_a_description(old):
    ordinary, before = noisy_rows("e", 300, 9), mscl_jax.load(old / "run")
    rows = [[text, "advert", "e"] for text in SPAM[:3]]
    words = {"advert": "click a link to win a free prize"}
    for after in [
        mscl_jax.update(before, columns(noisy_rows("e", 40) + rows)),
        mscl_jax.update(before, columns(rows), old_data=old / "sources.csv"),
        mscl_jax.update(before, descriptions=words, old_data=old / "sources.csv"),
    ]:
        assert after.labels == ("advert", "bad", "good")
        assert set(after.predict(SPAM[3:])) == {"advert"}
        assert accuracy(after, ordinary) > accuracy(before, ordinary) - 0.05
    with pytest.raises(mscl_jax.UserError, match="20 texts with other labels"):
        mscl_jax.update(before, columns(rows))


def test_several_labels_a_text_and_a_new_one_among_them():
    def listed(rows):
        return columns(
            [[text, [label, *["very"] * ("very" in text)], d] for text, label, d in rows]
        )

    before = mscl_jax.fit(
        "custom", listed(source_rows(100)), settings=helpers.SVM | {"data.multi_label": True}
    )
    data = listed([*NEW, *([text, "advert", "food"] for text in SPAM[:3])])
    after = mscl_jax.update(before, data)
    assert all("advert" in answer for answer in after.predict(SPAM[3:]))
    first, second = (model.evaluate(listed(LATER))["micro_f1"] for model in [before, after])
    assert second > first + 0.03


def test_an_export_is_updated_too(old, tmp_path):
    assert command("export", f"--model={old}/run", f"--output={tmp_path}/export") == 0
    for name, rows in [("same", noisy_rows("e", 40)), ("new", NEW)]:
        returned = mscl_jax.update(tmp_path / "export", columns(rows), workdir=tmp_path / name)
        loaded = mscl_jax.load(tmp_path / name)
        np.testing.assert_allclose(
            loaded.predict_proba(SPAM), returned.predict_proba(SPAM), atol=1e-6
        )
    assert accuracy(loaded) > accuracy(mscl_jax.load(old / "run")) + 0.15


def test_a_model_without_a_record_gains_one_and_keeps_its_answers(old, tmp_path):
    copy = Path(shutil.copytree(old / "run/model", tmp_path / "model"))
    description = json.loads((copy / "model.json").read_text())
    (copy / "model.json").write_text(json.dumps(description | {"set_cuts": [], "temperature": 0.1}))
    (copy / "held_out.npz").unlink()
    before, later = mscl_jax.load(copy), columns(noisy_rows("a", 400, 2))
    after = mscl_jax.update(before, columns(noisy_rows("a", 100, 1)))
    assert after.evaluate(later)["loss"] < 0.8 * before.evaluate(later)["loss"]
    sets = after.predict_sets(later["text"], 0.95)
    assert (
        np.mean([label in given for label, given in zip(later["label"], sets, strict=True)]) > 0.9
    )


def test_too_few_new_rows_are_refused_with_the_reason(old):
    with pytest.raises(mscl_jax.UserError, match=r"needs 10 labelled.*were trained on already"):
        mscl_jax.update(old / "run", columns(source_rows(100)[:12]))


def test_scikit_learn_races_with_labels_of_any_type(monkeypatch, tmp_path):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    data, later = columns(source_rows(40, truthful=1)), columns(noisy_rows("e", 50, truthful=1))
    numbers = {"bad": 9, "good": 10}  # As names, they sort the other way.
    classifier = TextClassifier("auto").set_params(budget="30s")
    classifier.fit(data["text"], [numbers[label] for label in data["label"]], data["domain"])
    assert classifier.classes_.tolist() == [9, 10] and classifier.model_.results["chosen"]
    assert classifier.score(later["text"], [numbers[label] for label in later["label"]]) > 0.9
