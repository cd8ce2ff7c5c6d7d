"""Runs that are killed, or that diverge. The killed ones are real processes."""

import shutil
import signal
import subprocess
import sys

import jax
import pytest

from tests import helpers
from tests.helpers import (
    OWN_OBJECTIVE,
    assert_same_run,
    last_state,
    logged,
    saved_steps,
    train,
    train_arguments,
)

# The process kills itself, since a kill from outside would race with steps of a few milliseconds.
KILL_MID_EPOCH = """
from mscl_jax.fitting.training.checkpoints import Checkpoints
from mscl_jax.fitting.training.metrics_log import MetricsLog
write, save = MetricsLog.write, Checkpoints.save
def save_and_wait(self, *arguments, **options):
    save(self, *arguments, **options)
    self.close()
def write_then_die(self, step, values):
    write(self, step, values)
    if step == 4:
        die()
Checkpoints.save, MetricsLog.write = save_and_wait, write_then_die
"""
KILL_MID_SAVE = """
def audit(event, arguments):
    if event == "os.rename" and str(arguments[1]).endswith("checkpoints/9"):
        die()
sys.addaudithook(audit)
"""


def run_until_killed(trap, folder, flags):
    program = "import os, runpy, sys\ndef die(): os.kill(os.getpid(), 9)\n" + trap
    program += "runpy.run_module('mscl_jax.train', run_name='__main__')"
    process = subprocess.run([sys.executable, "-c", program, *train_arguments(folder, flags)])
    assert process.returncode == -signal.SIGKILL


def test_sigkill_mid_epoch_and_mid_save_lose_nothing(tiny_flags, tmp_path):
    alone, killed = tmp_path / "alone", tmp_path / "killed"
    assert train(alone, tiny_flags) == 0

    run_until_killed(KILL_MID_EPOCH, killed, tiny_flags)
    assert (saved_steps(killed), logged(killed)[-1]["step"]) == ([3], 4)
    with (killed / "metrics.jsonl").open("a") as file:
        file.write('{"step": 6, "lo')

    run_until_killed(KILL_MID_SAVE, killed, tiny_flags)
    assert saved_steps(killed) == [3, 6]
    assert list(killed.glob("checkpoints/9*tmp*"))

    subprocess.run(
        [sys.executable, "-m", "mscl_jax", "train", *train_arguments(killed, tiny_flags)],
        check=True,
    )
    assert_same_run(killed, alone)
    helpers.assert_trees_close(last_state(killed, tiny_flags), last_state(alone, tiny_flags), 0)


def test_a_run_killed_after_its_last_step_finishes(tiny_flags, tmp_path):
    assert train(tmp_path, tiny_flags) == 0
    before = helpers.results(tmp_path), helpers.weights(tmp_path)
    for lose in [(tmp_path / "results.json").unlink, lambda: shutil.rmtree(tmp_path / "model")]:
        lose()
        assert train(tmp_path, tiny_flags) == 0
        assert (helpers.results(tmp_path), helpers.weights(tmp_path)) == before


def test_an_objective_in_the_users_file_trains_resumes_and_exports(tiny_flags, tmp_path):
    resumed = helpers.assert_resumes_exactly(tiny_flags, tmp_path, 5, OWN_OBJECTIVE)
    state = last_state(resumed, tiny_flags, OWN_OBJECTIVE)
    assert state.objective_states["Anchor"] == 2 * 96
    assert abs(state.params["objectives"]["Anchor"]).min() > 0
    assert helpers.predict(resumed / "model", tiny_flags["data.path"], tmp_path / "out.csv") == 0


def test_a_non_finite_loss_stops_the_run_and_spares_the_checkpoint(tiny_flags, tmp_path, capsys):
    config = tmp_path / "diverging.py"
    config.write_text(OWN_OBJECTIVE.read_text().replace("weight=0.1", "weight=0.1, limit=16 * 4"))
    assert train(tmp_path / "run", tiny_flags, config) == 1
    assert "loss is not finite at step 5" in capsys.readouterr().err
    assert saved_steps(tmp_path / "run") == [3]
    state = last_state(tmp_path / "run", tiny_flags, config)
    assert all(jax.numpy.isfinite(leaf).all() for leaf in jax.tree.leaves(state))


@pytest.mark.filterwarnings("ignore:overflow")
def test_weights_that_overflow_are_never_saved(tiny_flags, tmp_path, capsys):
    assert (
        train(tmp_path, tiny_flags | {"train.learning_rate": 1e39, "train.checkpoint_every": 1})
        == 1
    )
    assert "a weight is not finite at step 1" in capsys.readouterr().err
    assert saved_steps(tmp_path) == []
