"""An encoder family that the package has never heard of."""

import os
import subprocess
import sys

import pytest

from mscl_jax.core.errors import UserError
from mscl_jax.encoders import base
from tests import helpers
from tests.export.test_onnx import assert_exports_whole

OWN_ENCODER = helpers.OWN_OBJECTIVE.with_name("config_with_own_encoder.py")


def test_it_trains_resumes_and_predicts(tiny_flags, tmp_path, monkeypatch, capsys):
    flags = {name: value for name, value in tiny_flags.items() if name != "encoder.name"}
    flags |= {"method": "cond+scl_memory", "train.learning_rate": 0.1, "train.layer_decay": 0.9}
    folder = helpers.assert_resumes_exactly(flags, tmp_path, 5, OWN_ENCODER)
    assert helpers.results(folder)["targets"]["toys"]["accuracy"] > 0.8
    helpers.assert_predicts_its_target_loss(folder, flags["data.path"], tmp_path / "here.csv")
    assert_exports_whole(folder, tmp_path / "onnx")

    arguments = [f"--model={folder}", f"--input={flags['data.path']}", f"--output={tmp_path}/b.csv"]
    subprocess.run(
        [sys.executable, "-m", "mscl_jax.predict", *arguments],
        env=os.environ | {"MSCL_ENCODERS": str(OWN_ENCODER)},
        check=True,
    )
    assert helpers.read_csv(tmp_path / "b.csv") == helpers.read_csv(tmp_path / "here.csv")
    monkeypatch.delitem(base.FAMILIES, "bag")
    assert helpers.command("predict", *arguments) == 2
    assert "MSCL_ENCODERS" in capsys.readouterr().err


def test_it_cannot_take_the_name_of_a_built_in_one():
    with pytest.raises(UserError, match="'cnn' exists"):
        type("Mine", (base.EncoderSpec,), {"kind": "cnn"})


def test_an_edited_family_is_another_run_and_a_comment_is_no_edit(tiny_flags, tmp_path, capsys):
    flags = {name: value for name, value in tiny_flags.items() if name != "encoder.name"}
    file, source = tmp_path / "family.py", OWN_ENCODER.read_text()
    file.write_text(source)
    arguments = helpers.train_arguments(tmp_path / "run", flags | {"train.max_steps": 1}, file)
    assert helpers.command("train", *arguments) == 0
    file.write_text(f"# A comment.\n{source}")
    subprocess.run([sys.executable, "-m", "mscl_jax.train", *arguments], check=True)
    file.write_text(source.replace(".sum(axis=1)", ".max(axis=1)"))
    assert helpers.command("train", *arguments) == 2
    assert "the code of bag_of_words has changed" in capsys.readouterr().err
