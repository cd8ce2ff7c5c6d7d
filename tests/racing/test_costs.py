"""What a race believes of time and memory, and what it does when it is wrong."""

import dataclasses
import math
from types import SimpleNamespace

import numpy as np
import pytest

from mscl_jax import Config, UserError
from mscl_jax.core import deadline, devices, memory
from mscl_jax.core.hardware import Chip
from mscl_jax.fitting.speeds import Speed
from mscl_jax.racing import race
from mscl_jax.racing.budgeting import Budgeting
from mscl_jax.racing.candidates import Candidate
from mscl_jax.racing.choosing import Judge
from mscl_jax.racing.clock import Clock
from mscl_jax.racing.entries import Entry, Standing
from mscl_jax.racing.request import parse_memory
from tests import helpers
from tests.racing.test_parts import numbered, sources_of

BASE = Speed(1e-6, 1e-6, "auto", size=768, layers=12, weights=125e6, tokens=200, compiling=1.0)


def budgeting_for(max_memory=math.inf):
    clock, sources = Clock(1e9, 0), sources_of(numbered(3, 400))
    return Budgeting(clock, sources, devices.data_mesh(), 0, math.inf, max_memory)


def entry_of(tuning):
    config = Config(method="erm")
    config.train.tuning = tuning
    return Entry(Candidate(tuning, config), speed=BASE)


@pytest.mark.parametrize(
    ("words", "size"),
    [("6GB", 6e9), ("1500 mb", 1.5e9), ("2GiB", 2**31), ("3G", 3e9), (None, None)],
)
def test_sizes_are_read(words, size):
    assert parse_memory(words) == size


@pytest.mark.parametrize("words", ["6", "", "-6GB", "much", "100MB", math.nan])
def test_unclear_or_hopeless_sizes_are_refused(words):
    with pytest.raises(UserError, match="memory"):
        parse_memory(words)


@pytest.mark.parametrize(
    ("membership", "folder", "names"),
    [
        ("0::/job/step", "job", ["memory.max", "memory.current", "inactive_file"]),
        (
            "3:cpu:/job\n4:memory:/docker/a:b",
            "memory",
            ["memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"],
        ),
    ],
)
def test_a_containers_limit_counts_and_its_cached_files_do_not(
    membership, folder, names, tmp_path, monkeypatch
):
    (inner := tmp_path / folder / "step").mkdir(parents=True)
    for group, limit in [(inner, "max"), (inner.parent, "1000")]:
        (group / names[0]).write_text(f"{limit}\n")
        (group / names[1]).write_text("700\n")
        (group / "memory.stat").write_text(f"anon 500\n{names[2]} 200\n")
    (tmp_path / "cgroup").write_text(membership)
    monkeypatch.setattr(memory, "_GROUPS", tmp_path)
    monkeypatch.setattr(memory, "_MEMBERSHIPS", tmp_path / "cgroup")
    monkeypatch.setattr(memory, "resident_bytes", lambda: 30)
    assert memory.usable_bytes() == 530


def test_less_memory_brings_recomputing_then_chunks_and_then_no_plan(monkeypatch):
    monkeypatch.setattr(memory, "resident_bytes", lambda: 3e8)
    chosen = []
    for gigabytes in [12, 5, 3.7, 2]:
        budgeting = budgeting_for(gigabytes * 1e9)
        plan = next(budgeting.plans(entry_of("full"), 1200))
        chosen.append(budgeting.has_room(plan) and len(plan.settings))
    assert chosen == [0, 1, 2, False] and chosen[0] is not False


@pytest.mark.parametrize(
    ("tuning", "tried"),
    [
        ("full", [(1200, 0), (1200, 1), (1200, 2)]),
        ("frozen", [(1200, 0), (512, 0), (256, 0)]),
    ],
)
def test_a_trial_that_runs_out_is_tried_smaller_until_nothing_is_left(tuning, tried, monkeypatch):
    budgeting, entry, made = budgeting_for(), entry_of(tuning), []

    def run_out(self, entry, plan, allowance):
        made.append((plan.rows, len(plan.settings)))
        raise MemoryError

    monkeypatch.setattr(race, "release_programs", lambda: None)
    monkeypatch.setattr(race.Race, "_make_trial", run_out)
    monkeypatch.setattr(race.Race, "_download", lambda *_, **__: None)
    monkeypatch.setattr(race.Race, "_obstacle", lambda *_: "")
    judge = Judge(budgeting.sources, "accuracy", budgeting.can_serve)
    racing = race.Race([entry], None, budgeting, judge, print, print, print)
    racing.mix = SimpleNamespace(members=[])
    racing._enter(entry, 1200)
    assert made == tried and "more memory" in entry.reason


def test_a_trial_that_is_late_among_its_settings_keeps_its_rows_and_the_best_so_far():
    costs = tuple({"train.head_cost": cost} for cost in [1.0, 2.0, 3.0])
    budgeting, entry = budgeting_for(), entry_of("frozen")
    entry.candidate = dataclasses.replace(entry.candidate, choices=(costs,))
    sources = budgeting.sources

    def left_out_logits(config, rows, fold, keeps_model):
        if config.train.head_cost == 3 and fold == 1:
            raise deadline.OutOfTime
        marks = sources.task.marks(sources.targets[sources.folds == fold])
        return marks * (config.train.head_cost - 1.5)

    judge = Judge(sources, "accuracy", budgeting.can_serve)
    trials = SimpleNamespace(left_out_logits=left_out_logits)
    racing = race.Race([entry], trials, budgeting, judge, print, print, print)
    racing._make_trial(entry, next(budgeting.plans(entry, 1200)), math.inf)
    assert (entry.rows, entry.score, entry.settings) == (1200, 1, costs[1])


def test_the_last_trial_survives_reading_a_quarter_more_slowly_than_was_timed(monkeypatch):
    budgeting, entry, made = budgeting_for(), entry_of("frozen"), []
    entry.speed = dataclasses.replace(BASE, usual=0.3, fastest=0.3)
    spare = next(budgeting.plans(entry, 1200)).seconds + 1
    monkeypatch.setattr(race.Race, "_spare_seconds", lambda *_: spare)
    monkeypatch.setattr(race.Race, "_make_trial", lambda _, entry, plan, __: made.append(plan))
    for name in ["_download", "_review"]:
        monkeypatch.setattr(race.Race, name, lambda *_, **__: None)
    racing = race.Race([entry], None, budgeting, None, print, print, print)
    assert racing._try(entry, 1200, 1.0)
    assert spare / 2 < made[0].seconds <= spare - made[0].shared_seconds / 4


@pytest.mark.parametrize(("tuned", "goes_on"), [("finished", True), ("dropped", False)])
def test_encoders_are_given_up_only_when_none_is_left_in_the_race(tuned, goes_on, monkeypatch):
    tried = [entry_of("frozen"), entry_of("frozen"), entry_of("full")]
    for entry, status in zip(tried, ["dropped", "dropped", tuned], strict=True):
        entry.rows, entry.status = 512, Standing(status)
    waiting = Entry(Candidate("next", tried[2].config, is_built_in=True))
    monkeypatch.setattr(race.speeds, "measure", lambda *_: BASE)
    monkeypatch.setattr(race.Race, "_download", lambda *_, **__: None)
    budgeting = budgeting_for()
    judge = Judge(budgeting.sources, "accuracy", budgeting.can_serve)
    trials = SimpleNamespace(inputs=SimpleNamespace(encoder=lambda *_: None))
    racing = race.Race([*tried, waiting], trials, budgeting, judge, print, print, print)
    reason = racing._obstacle(waiting)
    assert reason == "" if goes_on else "behind the n-grams" in reason


def test_a_run_that_passes_the_limit_is_stopped_between_steps(tiny_flags, tmp_path):
    with memory.limited_to(1e6), pytest.raises(MemoryError):
        helpers.train(tmp_path, tiny_flags)


def test_the_command_skips_what_its_memory_cannot_hold(masked_bert, tmp_path, monkeypatch):
    reviews = helpers.write_csv(tmp_path / "data.csv", helpers.toy_rows(100))
    frozen = {"config": "custom", "encoder.name": str(masked_bert), "encoder.max_length": 16}
    frozen |= {"encoder.tail_length": 0, "train.tuning": "frozen"}
    (tmp_path / "field.py").write_text(f"def get_sweep():\n    return {frozen}\n")
    monkeypatch.setattr(memory, "resident_bytes", lambda: 9e8)
    flags = f"--input={reviews}", f"--workdir={tmp_path / 'race'}", "--max-memory=1GB"
    assert helpers.command("auto", *flags, f"--candidates={tmp_path / 'field.py'}") == 0
    first, second = (results := helpers.results(tmp_path / "race"))["candidates"]
    assert "from 256 of the 400 source rows" in " ".join(results["notes"])
    assert first["status"] == "chosen" and "more memory" in second["reason"]


def test_an_accelerator_is_charged_for_compiling_once(monkeypatch):
    def compiling():
        entries = entry_of("full"), entry_of("full")
        entries[1].speed = dataclasses.replace(BASE, compiling=0.0)
        plans = [next(budgeting_for().plans(entry, 1200)) for entry in entries]
        return np.subtract(*([*plan.fold_seconds, plan.final_seconds] for plan in plans))

    on_a_cpu = compiling()
    monkeypatch.setattr(Chip, "of", lambda _: Chip("gpu", 9.0))
    np.testing.assert_allclose(compiling() / on_a_cpu, [1, 0.25, 0.25, 0.25])


def test_an_estimate_that_was_far_too_high_is_refunded_and_lowers_the_next(monkeypatch):
    monkeypatch.setattr(Clock, "elapsed", 0.0)
    clock, budgeting = Clock(1000, 0), budgeting_for()
    clock.charge(100, real=90)
    clock.charge(500, real=50)
    assert clock.left == 850
    tuned, cached, quick = map(entry_of, ["full", "frozen", "frozen"])
    before = [next(budgeting.plans(entry, 1200)).seconds for entry in [tuned, cached, quick]]
    for entry, surprise in [(tuned, 0.1), (cached, 0.1), (quick, 0.6)]:
        budgeting.correct(entry, surprise)
    after = [next(budgeting.plans(entry, 1200)).seconds for entry in [tuned, cached, quick]]
    assert np.divide(after, before) == pytest.approx([0.5, 1, 0.63], abs=0.01)
