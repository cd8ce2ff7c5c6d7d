"""What the second release stored, with what it predicted and how its stopped work would end."""

import json
import tarfile
from pathlib import Path

import numpy as np
import pytest

import mscl_jax
from mscl_jax.commands.sweep import parse_request
from mscl_jax.config.root import Config, flatten
from mscl_jax.runs.migration import StoredConfig, plain_settings, stored_form
from mscl_jax.runs.naming import RunNames, config_hash
from tests import helpers

ARCHIVE = Path(__file__).parents[1] / "fixtures" / "release_v2.tar.xz"
MODELS = {
    "released_head": 2,
    **dict.fromkeys(["pairs", "label_sets"], 3),
    **dict.fromkeys(["cloze", "windows", "ngram_network", "svm", "counting_pairs", "ensemble"], 4),
    **dict.fromkeys(["onnx", "onnx_pairs"], 5),
}


@pytest.fixture
def expected(tmp_path, monkeypatch):
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    return json.loads(Path("expected.json").read_text())


def assert_ends_as(folder, ending):
    losses, results = [row["loss"] for row in helpers.logged(folder)], helpers.results(folder)
    assert losses == pytest.approx(ending["losses"], abs=1e-4)
    assert results["selected_step"] == ending["selected_step"]
    assert {name: results["validation"][name] for name in ["n", "loss"]} == pytest.approx(
        ending["validation"], abs=1e-3
    )


@pytest.mark.parametrize("name", MODELS)
def test_a_model_answers_as_it_did_and_again_once_saved_anew(name, expected):
    stored, texts = expected["models"][name], expected["texts"]
    texts = list(zip(texts, texts[::-1], strict=True)) if "pairs" in name else texts
    assert stored["format_version"] == MODELS[name]
    mscl_jax.load(f"models/{name}").save("again")
    for model in map(mscl_jax.load, [f"models/{name}", "again"]):
        np.testing.assert_allclose(model.predict_proba(texts), stored["probabilities"], atol=1e-5)
        assert model.predict(texts) == stored["answers"]
        assert model.predict_sets(texts, 0.8) == stored["sets"]


@pytest.mark.parametrize(("name", "version"), [("compact_table", 2), ("fixed_weights", 3)])
def test_the_same_command_finds_its_run_and_keeps_its_settings(name, version, expected, capsys):
    run, before = expected["runs"][name], set(Path("runs").iterdir())
    assert run["format_version"] == version
    assert helpers.command("train", *run["arguments"]) == 0
    printed = capsys.readouterr().err
    assert "Resuming from step 2" in printed and "scl.mask_copies=False" in printed
    assert "selection_metric" not in printed  # With one label a text, it is accuracy still.
    assert set(Path("runs").iterdir()) == before
    assert_ends_as(Path(run["folder"]), run)


def test_a_sweep_goes_on_with_its_settings_even_in_runs_that_had_not_begun(expected, capsys):
    for finished in [1, 3]:
        assert helpers.command("sweep", "--config=study.py", "--workdir=sweep") == 0
        assert f"3 runs in sweep, of which {finished} have" in capsys.readouterr().out
    assert {path.name for path in Path("sweep/runs").iterdir()} == expected["sweep"].keys()
    for name, ending in expected["sweep"].items():
        assert_ends_as(Path("sweep/runs", name), ending)


def test_a_race_goes_on_from_its_trials_to_the_same_model(expected):
    race = expected["race"]
    made = {path: path.stat().st_mtime_ns for path in Path("race").glob("race/runs/*/results.json")}
    assert helpers.command("auto", *race["arguments"]) == 0
    results = helpers.results(Path("race"))
    assert (results["chosen"]["name"], results["train_size"]) == (
        race["chosen"],
        race["train_size"],
    )
    todays = {"low": 0.75955143}  # The range follows today's prior, whenever the race began.
    assert results["estimate"] == pytest.approx(race["estimate"] | todays)
    answers = mscl_jax.load("race").predict_proba(expected["texts"])
    np.testing.assert_allclose(answers, race["probabilities"], atol=1e-4)
    assert {path: path.stat().st_mtime_ns for path in made} == made
    assert len(list(Path("race").glob("race/runs/*"))) <= len(made) + 4  # One more candidate's.

    Path("field.py").write_text(Path("field.py").read_text().replace("256", "512"))
    assert helpers.command("auto", *race["arguments"]) == 2


def test_every_field_has_a_value_for_configs_that_were_stored_without_it():
    assert StoredConfig.of({}).settings.keys() == flatten(Config().to_json()).keys()


def test_every_default_that_has_changed_is_known_to_the_migration():
    usual = Config()
    usual.train.compact_embeddings = False  # A run keeps that whatever the default is.
    old = StoredConfig.of({})
    assert plain_settings(usual) | old.kept_defaults(usual) == old.settings


@pytest.mark.parametrize("multi_label", [False, True])
def test_the_former_selection_metric_has_an_effect_only_with_several_labels(multi_label):
    config = Config()
    config.data.multi_label = multi_label
    assert ("train.selection_metric" in StoredConfig.of({}).kept_with_effect(config)) == multi_label


def test_a_new_default_gives_a_new_hash_and_an_old_run_goes_to_its_closest_request():
    masked, unmasked = Config(), Config()
    unmasked.scl.mask_copies = False
    assert config_hash(masked) != config_hash(unmasked)
    old = RunNames({"old": StoredConfig.of(unmasked.to_json())})
    assert [name for name, _ in old.assign([masked, unmasked])] == [config_hash(masked), "old"]
    assert old.assign([masked]) == [("old", unmasked)]
    recent = RunNames({"recent": StoredConfig.of(stored_form(unmasked))})
    assert recent.name_of(masked) == config_hash(masked)


def test_a_setting_that_is_given_is_never_taken_for_a_default(expected, capsys):
    run = expected["runs"]["compact_table"]
    flags = [*run["arguments"], f"--workdir={run['folder']}", "--config.scl.mask_copies=true"]
    assert helpers.command("train", *flags) == 2
    assert "scl.mask_copies was False" in capsys.readouterr().err


def test_a_seed_that_joins_an_old_sweep_gets_its_settings(expected):
    runs = parse_request("study.py", [], ["seed=0,7"], []).expand(Path("sweep"))
    assert {run.config.seed for run in runs} == {0, 7}
    assert not any(run.config.scl.mask_copies for run in runs)
