"""Runs that finish badly, finished runs that are damaged, and runs on much data."""

import json
import shutil

import pytest

from mscl_jax.config.rules import Rules
from mscl_jax.core import progress
from tests import helpers


@pytest.fixture(scope="module")
def flags(encoder_flags):
    return encoder_flags["word_cnn"] | {
        "method": "erm",
        "train.learning_rate": 0.05,
        "train.epochs": 4,
    }


@pytest.mark.parametrize(
    ("rate", "is_shuffled", "warning"),
    [(0.05, False, ""), (300, True, "training diverged"), (1e-9, True, "no better than always")],
)
def test_a_failed_run_warns(rate, is_shuffled, warning, flags, tmp_path, capsys):
    rows = [
        [text, ("bad" if at % 7 else "good") if is_shuffled else label, domain]
        for at, (text, label, domain) in enumerate(helpers.toy_rows())
    ]
    changes = {
        "train.learning_rate": rate,
        "data.path": helpers.write_csv(tmp_path / "t.csv", rows),
    }
    assert helpers.train(tmp_path / "run", flags | changes) == 0
    printed = capsys.readouterr().err
    assert warning in printed if warning else "WARNING" not in printed


@pytest.fixture(scope="module")
def finished(flags, tmp_path_factory):
    folder = tmp_path_factory.mktemp("finished")
    assert helpers.train(folder, flags) == 0
    return folder


@pytest.mark.parametrize(
    "name", ["model/model.safetensors", "model/tokenizer.json", "model/model.json", "results.json"]
)
def test_a_truncated_file_is_rebuilt_from_the_checkpoint(name, finished, flags, tmp_path, capsys):
    run = shutil.copytree(finished, tmp_path / "run")
    whole = (run / name).read_bytes()
    (run / name).write_bytes(whole[: len(whole) // 2])
    assert helpers.train(run, flags) == 0
    assert "Rebuilding it" in capsys.readouterr().err and (run / name).read_bytes() == whole

    (run / name).write_bytes(whole[:20])
    shutil.rmtree(run / "checkpoints")
    assert helpers.train(run, flags) == 2


def test_a_run_stored_before_rare_labels_validated_keeps_its_split(flags, tmp_path, monkeypatch):
    rows = [
        [text, label if at % 40 else "spam", domain]
        for at, (text, label, domain) in enumerate(helpers.toy_rows())
    ]
    flags = flags | {"data.path": helpers.write_csv(tmp_path / "t.csv", rows)}
    with monkeypatch.context() as patch:
        helpers.interrupt_at(patch, 5)
        patch.setattr("mscl_jax.runs.run_folder.Rules", lambda: Rules(split_version=1))
        assert helpers.train(tmp_path / "old", flags) == 130
    record = json.loads((tmp_path / "old" / "config.json").read_text())
    del record["config"]["version"]  # As the first release stored it.
    (tmp_path / "old" / "config.json").write_text(json.dumps(record))
    assert helpers.train(tmp_path / "old", flags) == helpers.train(tmp_path / "new", flags) == 0
    old, new = (helpers.results(tmp_path / name)["train_size"] for name in ["old", "new"])
    assert old == new + 1


def test_each_long_pass_over_the_rows_is_shown(flags, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(progress, "REPORT_EVERY", 90)
    helpers.interrupt_at(monkeypatch, 0)
    assert helpers.train(tmp_path, flags) == 130
    printed = capsys.readouterr().err
    assert all(f"{step} " in printed for step in ["Reading", "Splitting", "Hashing", "Tokenizing"])
