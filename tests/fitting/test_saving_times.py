"""When checkpoints are written, and what the time spent on them does to the throughput."""

import itertools
import json
import time

import psutil
import pytest

from mscl_jax.core.hardware import Chip
from mscl_jax.fitting.training import checkpoints, loop, monitor, pauses, selection
from tests import helpers


@pytest.fixture
def flags(tiny_flags, monkeypatch):
    monkeypatch.setattr(loop, "_SMALL_STATE_BYTES", 0)
    return tiny_flags | {"train.checkpoint_every": 0, "train.eval_every": 2}


@pytest.fixture
def written(monkeypatch):
    """The steps that go to the disk. Validation prefers step 4 to step 2, and none after it."""
    steps, write = [], checkpoints.Checkpoints._write

    def note(self, progress, step, scores, state):
        if step <= 4:
            progress.selected_step, progress.selected_scores = step, scores
        return state

    monkeypatch.setattr(selection.BestScore, "note", note)
    monkeypatch.setattr(
        checkpoints.Checkpoints,
        "_write",
        lambda self, step, *rest: (steps.append(step), write(self, step, *rest)),
    )
    return steps


def test_of_a_large_model_only_selected_steps_and_the_last_are_written(flags, written, tmp_path):
    assert helpers.train(tmp_path, flags) == 0
    assert (written, helpers.saved_steps(tmp_path)) == ([2, 4, 12], [4, 12])


@pytest.mark.parametrize(
    "change", [(Chip, "of", lambda _: Chip("gpu", 6.0)), (loop, "_SMALL_STATE_BYTES", 1e9)]
)
def test_with_room_to_hold_it_a_selected_step_is_written_only_if_it_stays_so(
    change, flags, written, tmp_path, monkeypatch
):
    monkeypatch.setattr(*change)
    assert helpers.train(tmp_path / "held", flags) == 0
    assert (written, helpers.saved_steps(tmp_path / "held")) == ([4, 12], [4, 12])
    assert helpers.train(tmp_path / "eager", flags | {"train.checkpoint_every": 100}) == 0
    helpers.assert_same_run(tmp_path / "held", tmp_path / "eager")


class Clock:
    def __init__(self, read):
        self.monotonic = self.perf_counter = read


def test_the_clock_brings_checkpoints(flags, written, tmp_path, monkeypatch):
    minutes = itertools.count()  # It is read once a step, and again when the timer restarts.
    monkeypatch.setattr(pauses, "time", Clock(lambda: 60 * next(minutes)))
    assert helpers.train(tmp_path, flags | {"train.checkpoint_minutes": 3}) == 0
    assert written == [2, 4, 7, 10, 12]


def test_waiting_for_a_checkpoint_is_no_part_of_the_throughput(
    flags, written, tmp_path, monkeypatch
):
    monkeypatch.setattr(monitor, "time", Clock(lambda: time.perf_counter() + 1e9 * len(written)))
    assert helpers.train(tmp_path, flags) == 0
    rows = map(json.loads, (tmp_path / "metrics.jsonl").read_text().splitlines())
    assert written and min(row["examples_per_second"] for row in rows) > 1e-5


def test_saving_leaves_no_file_open(encoder_flags, tmp_path):
    """Three for each save would end a long run or a sweep at the usual limit of 1,024."""
    flags = encoder_flags["word_cnn"] | {"train.checkpoint_every": 1}
    assert helpers.train(tmp_path / "first", flags | {"train.checkpoint_every": 12}) == 0
    before = psutil.Process().num_fds()
    assert helpers.train(tmp_path / "second", flags) == 0
    assert psutil.Process().num_fds() < before + 6
