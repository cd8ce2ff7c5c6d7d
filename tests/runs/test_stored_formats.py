"""What a release stored must open in every later one. Add fixtures; never regenerate them."""

import json
import tarfile
from pathlib import Path

import jax
import numpy as np
import pytest

import mscl_jax
from mscl_jax.commands.sweep import parse_request
from tests import helpers

# A sweep of two runs: one finished, and one stopped after step 2 of 4.
SWEEP_V1 = Path(__file__).parents[1] / "fixtures" / "sweep_v1.tar.gz"
SETTINGS = {
    "encoder.name": "word_cnn",
    "cnn.embedding_size": 4,
    "cnn.filters": 2,
    "cnn.widths": "2",
    "cnn.vocab_size": 50,
    "model.projection_size": 0,
    "scl.memory_size": 8,
    "train.max_steps": 4,
    "train.checkpoint_every": 2,
    "train.log_every": 1,
    "train.sizes_per_doubling": 1,
}


@pytest.fixture
def sweep(tmp_path):
    with tarfile.open(SWEEP_V1) as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path


def test_a_sweep_of_version_1_is_recognised_and_reported(sweep, capsys):
    flags = [f"--config={sweep}/study.py", f"--workdir={sweep}", *helpers.as_flags(SETTINGS)]
    assert helpers.command("sweep", *flags, "--dry-run") == 0
    assert "of which 1 have finished" in capsys.readouterr().out
    assert helpers.command("report", f"--workdir={sweep}") == 0
    assert "1 of 2 runs are missing" in capsys.readouterr().out


def test_a_checkpoint_of_version_1_resumes(sweep, capsys):
    (checkpoints,) = sweep.glob("runs/*/checkpoints")
    stored = helpers.logged(checkpoints.parent)
    assert helpers.train(checkpoints.parent, SETTINGS | {"seed": 1}) == 0
    assert "Resuming from step 2" in capsys.readouterr().err
    assert helpers.logged(checkpoints.parent)[:2] == stored[:2]
    assert helpers.results(checkpoints.parent)["selected_step"] == 4


@pytest.fixture
def release(tmp_path, monkeypatch):
    """What the first release wrote, with what it predicted and how its stopped run would end."""
    with tarfile.open(SWEEP_V1.with_name("release_v1.tar.gz")) as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    return json.loads(Path("expected.json").read_text())


@pytest.mark.parametrize(
    "name", ["bert", "single", "generative", "conditional", "experts", "gated"]
)
def test_a_bundle_of_each_architecture_predicts_the_same_packed_or_padded(name, release):
    model, expected = mscl_jax.load(f"bundles/{name}"), release["probabilities"][name]
    np.testing.assert_allclose(model.predict_proba(release["texts"]), expected, atol=1e-5)

    encoded = model._bundle.tokenizer.encode(release["texts"])
    ids, mask = helpers.padded(np.split(encoded.ids, encoded.starts[1:]), pad_id=1)
    answers, _ = jax.jit(model._bundle.forward)(model._bundle.params, ids, mask)
    np.testing.assert_allclose(np.exp(answers), expected, atol=1e-5)


def test_a_sweep_with_the_users_objective_resumes_to_the_same_losses(release, capsys):
    assert helpers.command("sweep", "--config=study.py", "--workdir=sweep") == 0
    assert "of which 1 have finished" in capsys.readouterr().out
    resumed = Path("sweep/runs", release["stopped"])
    assert [row["loss"] for row in helpers.logged(resumed)] == pytest.approx(
        release["losses"], abs=1e-5
    )
    loss = helpers.results(resumed)["targets"]["toys"]["loss"]
    assert loss == pytest.approx(release["target_loss"], abs=1e-4)
    assert helpers.command("report", "--workdir=sweep") == 0
    (row,) = [
        c
        for c in helpers.read_csv(Path("sweep/report/report.csv"))
        if c["column"] == "toys" and c["table"] == "reviews.csv" and "scl" in c["row"]
    ]
    assert row["n"] == "2"


def test_a_fresh_run_has_the_first_releases_losses(release):
    _, second = parse_request("study.py", [], [], []).expand()
    mscl_jax.fit(second.config, workdir="fresh")
    losses = [row["loss"] for row in helpers.logged(Path("fresh"))]
    assert losses == pytest.approx(release["losses"], abs=1e-5)
