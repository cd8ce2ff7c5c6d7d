"""Signals, damaged checkpoints and full disks."""

import errno
import json
import os
import resource
import shutil
import signal

import pytest

from mscl_jax.fitting.training.metrics_log import MetricsLog
from mscl_jax.fitting.training.trainer import Trainer
from tests import helpers
from tests.helpers import assert_same_run, saved_steps, train


@pytest.fixture(scope="module")
def alone(tiny_flags, tmp_path_factory):
    folder = tmp_path_factory.mktemp("alone")
    assert train(folder, tiny_flags) == 0
    return folder


@pytest.fixture(scope="module")
def stopped_at_nine(tiny_flags, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        helpers.interrupt_at(patch, 10)
        folder = tmp_path_factory.mktemp("stopped")
        assert train(folder, tiny_flags) == 130
    assert saved_steps(folder) == [6, 9]
    return folder


@pytest.fixture
def folder(stopped_at_nine, tmp_path):
    return shutil.copytree(stopped_at_nine, tmp_path / "run")


@pytest.mark.parametrize(
    ("signals", "saved"),
    [([signal.SIGTERM], 5), ([signal.SIGINT], 5), ([signal.SIGINT, signal.SIGINT], 3)],
)
def test_a_signal_saves_and_a_second_ctrl_c_does_not(signals, saved, tiny_flags, alone, tmp_path):
    real_step, handler = Trainer.step, signal.getsignal(signal.SIGTERM)

    def step(self, state, index):
        for number in signals * (index == 4):
            signal.raise_signal(number)
        return real_step(self, state, index)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Trainer, "step", step)
        assert train(tmp_path, tiny_flags) == 128 + signals[0]
    assert saved_steps(tmp_path)[-1] == saved
    assert signal.getsignal(signal.SIGTERM) == handler
    assert train(tmp_path, tiny_flags) == 0
    assert_same_run(tmp_path, alone)


@pytest.mark.parametrize("how", ["flip", "truncate", "empty every file", "checksum"])
def test_a_damaged_newest_checkpoint_is_set_aside(how, folder, tiny_flags, alone, capsys):
    helpers.damage(folder / "checkpoints" / "9", how)
    assert train(folder, tiny_flags) == 0
    printed = capsys.readouterr().err
    assert "checkpoints/9 is damaged" in printed and "Resuming from step 6" in printed
    assert len(list(folder.glob("checkpoints/damaged-9-*"))) == 1
    assert_same_run(folder, alone)


def test_with_every_checkpoint_damaged_nothing_is_touched(folder, tiny_flags, capsys):
    for step in ["6", "9"]:
        helpers.damage(folder / "checkpoints" / step, "truncate")
    log = helpers.logged(folder)
    assert train(folder, tiny_flags) == 1
    assert "checkpoints/9 is damaged" in capsys.readouterr().err
    assert (saved_steps(folder), helpers.logged(folder)) == ([6, 9], log)


def test_a_newer_checkpoint_format_is_refused(folder, tiny_flags, capsys):
    (record,) = folder.glob("checkpoints/9/record/*.json")
    record.write_text(json.dumps(json.loads(record.read_text()) | {"format_version": 99}))
    assert train(folder, tiny_flags) == 2
    assert "format version 99" in capsys.readouterr().err
    assert saved_steps(folder) == [6, 9]


# A command hides what Orbax's abandoned writes raise, but pytest has a hook of its own.
@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_a_save_that_finds_no_room_loses_nothing(folder, tiny_flags, alone, monkeypatch, capsys):
    limits, real_sync = resource.getrlimit(resource.RLIMIT_FSIZE), MetricsLog.sync

    def sync_then_fill_the_disk(self):
        real_sync(self)
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, limits[1]))

    with monkeypatch.context() as patch:
        patch.setattr(MetricsLog, "sync", sync_then_fill_the_disk)
        try:
            status = train(folder, tiny_flags)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert status == 1 and "Could not write a checkpoint" in capsys.readouterr().err
    assert saved_steps(folder) == [6, 9]
    assert train(folder, tiny_flags) == 0
    assert_same_run(folder, alone)


def test_a_log_that_finds_no_room_says_so(folder, tiny_flags, monkeypatch, capsys):
    def fail(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(MetricsLog, "sync", fail)
    assert train(folder, tiny_flags) == 1
    assert "No space left on device. Free some space" in capsys.readouterr().err
    assert saved_steps(folder) == [6, 9]
