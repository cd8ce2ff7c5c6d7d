"""Weight averages and soups, against means taken over recorded weights."""

import json
import shutil

import jax
import numpy as np
import pytest
import safetensors.numpy
from flax import traverse_util
from hypothesis import given
from hypothesis import strategies as st

from mscl_jax.config.train import AveragingConfig
from mscl_jax.core.devices import data_mesh
from mscl_jax.fitting.training.selection import find_valley
from tests import helpers


def saved(folder):
    return safetensors.numpy.load_file(folder / "model" / "model.safetensors")


def trajectory(flags, steps):
    """The weights after each step of a run without averaging."""
    trainer, weights = helpers.make_trainer(flags), []
    state = trainer.initial_state()
    for step in range(steps):
        state, _ = trainer.step(state, step)
        copied = jax.tree.map(np.array, state.params["model"])
        weights.append(traverse_util.flatten_dict(copied, sep="/"))
    return weights


def mean(trees, weights=None):
    return jax.tree.map(lambda *values: np.average(values, axis=0, weights=weights), *trees)


def test_the_exponential_average_is_validated_saved_and_resumed(encoder_flags, tmp_path):
    flags = encoder_flags["word_cnn"]
    settings = {"averaging.kind": "ema", "averaging.decay": 0.8}
    folder = helpers.assert_resumes_exactly(flags | settings, tmp_path, stop_at=4)
    steps = helpers.results(folder)["selected_step"]
    expected = mean(trajectory(flags, steps), 0.8 ** np.arange(steps)[::-1])
    helpers.assert_trees_close(saved(folder), expected, atol=1e-6)

    helpers.assert_predicts_its_target_loss(folder, flags["data.path"], tmp_path / "out.csv")


@pytest.mark.parametrize("devices", [1, pytest.param(4, marks=pytest.mark.slow)])
def test_swad_averages_every_step_of_the_valley(devices, encoder_flags, tmp_path, monkeypatch):
    # Wrong labels make the validation loss fall and then rise.
    rng, rows = np.random.default_rng(0), helpers.toy_rows()
    noisy = [[t, rng.choice(["bad", "good"]) if rng.random() < 0.4 else y, d] for t, y, d in rows]
    flags = encoder_flags["word_cnn"] | {
        "data.path": helpers.write_csv(tmp_path / "noisy.csv", noisy),
        "encoder.dropout": 0.1 if devices == 1 else 0,
        "train.max_steps": 60,
        "train.eval_every": 6,
        "train.checkpoint_every": 0,
        "train.learning_rate": 0.04,
    }
    settings = {"averaging.kind": "swad", "averaging.end_patience": 2, "averaging.tolerance": 1.1}
    settings |= {"train.shard_parameters": devices > 1}
    monkeypatch.setattr("mscl_jax.runs.running.data_mesh", lambda: data_mesh(devices))
    monkeypatch.setattr("mscl_jax.fitting.training.loop._SMALL_STATE_BYTES", 0)  # So it saves.
    folder = helpers.assert_resumes_exactly(flags | settings, tmp_path, stop_at=27)

    losses = [row["validation/loss"] for row in helpers.logged(folder) if "validation/loss" in row]
    first, last = find_valley(losses, AveragingConfig(end_patience=2, tolerance=1.1))
    assert 0 < first < last < 9, losses
    assert helpers.results(folder)["selected_step"] == 6 * (last + 1)
    expected = mean(trajectory(flags, 6 * (last + 1))[6 * (first + 1) - 1 :])
    helpers.assert_trees_close(saved(folder), expected, atol=1e-6 if devices == 1 else 1e-4)


def test_swad_says_when_it_found_nothing_to_average(encoder_flags, tmp_path, capsys):
    settings = {"averaging.kind": "swad", "train.max_steps": 2, "train.eval_every": 2}
    assert helpers.train(tmp_path, encoder_flags["word_cnn"] | settings) == 0
    assert "SWAD averaged nothing" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("losses", "valley"),
    [
        ([9], (0, 0)),
        ([9, 8, 7, 6], (3, 3)),
        ([9, 5, 6, 4, 5, 5, 5, 5], (3, 7)),  # The 5 is beaten within three.
        ([9, 5, 6, 7, 4, 4], (1, 5)),  # Here it is not.
        ([9, 5, 5, 5, 9, 6, 9, 9, 1], (1, 5)),  # One rise is forgiven, and two end the valley.
    ],
)
def test_the_valley(losses, valley):
    assert find_valley(losses, AveragingConfig(end_patience=2)) == valley


@given(st.lists(st.integers(1, 9), min_size=2, max_size=15))
def test_an_end_of_the_valley_moves_only_to_the_newest_validation(losses):
    """Since earlier weights are gone."""
    config = AveragingConfig(end_patience=2)
    for before, after in zip(
        find_valley(losses[:-1], config), find_valley(losses, config), strict=True
    ):
        assert after in {before, len(losses) - 1}


def test_a_soup_is_the_mean_of_seeds_that_share_a_start(encoder_flags, tmp_path, capsys):
    flags = encoder_flags["word_cnn"] | {"train.epochs": 1}
    starts = [
        jax.device_get(helpers.make_trainer(flags | seeds).initial_state().params)
        for seeds in [{"seed": 5}, {"seed": 1, "train.init_seed": 5}]
    ]
    helpers.assert_trees_close(*starts, atol=0)

    for seed in [0, 1]:
        assert helpers.train(tmp_path / f"apart{seed}", flags | {"seed": seed}) == 0
    assert helpers.command("soup", f"--workdir={tmp_path}") == 2
    assert "train.init_seed" in capsys.readouterr().err

    for seed in [0, 1]:
        settings = {"seed": seed, "train.init_seed": 5}
        assert helpers.train(tmp_path / "shared" / f"run{seed}", flags | settings) == 0
    shutil.copytree(tmp_path / "shared" / "run0", tmp_path / "shared" / "copy_of_run0")
    for _ in range(2):  # A soup is no ingredient of the next.
        assert helpers.command("soup", f"--workdir={tmp_path}/shared") == 0
    (soup,) = tmp_path.glob("shared/soups/*")
    runs = [saved(run) for run in tmp_path.glob("shared/run?")]
    helpers.assert_trees_close(saved(soup), mean(runs), atol=1e-7)
    assert json.loads((soup / "config.json").read_text())["soup_seeds"] == [0, 1]

    helpers.assert_predicts_its_target_loss(soup, flags["data.path"], tmp_path / "out.csv")
    assert helpers.command("report", f"--workdir={tmp_path}/shared") == 0
    lines = helpers.read_csv(tmp_path / "shared" / "report" / "report.csv")
    counts = {line["row"]: line["n"] for line in lines if line["column"] == "toys"}
    assert counts == {"scl_memory": "2", "scl_memory, soup of 2": "1"}
