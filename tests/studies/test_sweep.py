import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np
import pytest
from scipy import stats
from tensorboard.backend.event_processing.event_multiplexer import EventMultiplexer

from mscl_jax import UserError
from mscl_jax.commands.sweep import parse_request
from mscl_jax.config.loading import shipped_configs
from mscl_jax.config.root import Config
from mscl_jax.core import hardware
from mscl_jax.core.files import write_bytes
from mscl_jax.data.splits import make_splits
from mscl_jax.fitting.inputs import SharedInputs
from mscl_jax.fitting.training import step as step_module
from mscl_jax.fitting.training.trainer import Trainer
from mscl_jax.reading.loading import load_examples
from mscl_jax.runs.running import run
from mscl_jax.studies.sweeps import status
from mscl_jax.studies.sweeps.folder import read_manifest, write_manifest
from tests import helpers

GRID = {"config": "quickstart", "scl.temperature": [0.2, 0.5], "seed": [0, 1]}


def write_sweep(folder, grids, preamble=""):
    path = folder / "study.py"
    path.write_text(f"{preamble}\ndef get_sweep():\n    return {grids}\n")
    return path


@pytest.fixture(scope="module")
def flags(encoder_flags):
    return helpers.as_flags(encoder_flags["word_cnn"] | {"train.epochs": 4})


def sweep(path, folder, *flags):
    return helpers.command("sweep", f"--config={path}", f"--workdir={folder}", *flags)


def records(folder):
    return {
        run.name: (
            helpers.results(run),
            helpers.logged(run),
            helpers.weights(run),
            *((run / name).read_text() for name in ["config.json", "baselines.json"]),
        )
        for run in folder.glob("runs/*")
    }


@pytest.fixture(scope="module")
def whole(flags, tmp_path_factory):
    folder = tmp_path_factory.mktemp("whole")
    assert sweep(write_sweep(folder, GRID), folder, *flags) == 0
    return folder


def test_finished_runs_keep_a_record_and_a_model_and_are_reported(whole, capsys):
    assert len(records(whole)) == 4 and not list(whole.glob("runs/*/checkpoints"))
    assert len({json.dumps(results) for results, *_ in records(whole).values()}) == 4
    assert helpers.command("report", f"--workdir={whole}") == 0
    report = (whole / "report" / "report.md").read_text()
    assert "| majority | 50.0 | 50.0 |" in report and "| TF-IDF | 100.0 | 100.0 |" in report
    assert "missing" not in report and "temperature.png" in report


def test_a_rerun_drops_nothing_and_a_part_keeps_the_plan(whole, flags):
    assert sweep(whole / "study.py", whole, "--keep=record", "--only=seed=0", *flags) == 0
    assert len(list(whole.glob("runs/*/model"))) == 4
    assert len(json.loads((whole / "sweep.json").read_text())["runs"]) == 4


@pytest.mark.slow
def test_a_killed_sweep_ends_as_one_left_alone_and_redoes_nothing(whole, flags, tmp_path):
    # The worker kills the sweep from within its second run, and waits to be taken along.
    trap = """
import os, time
from mscl_jax.fitting.training.trainer import Trainer
step = Trainer.step
def step_or_kill(self, state, index):
    if (int(self.learner.seed), index) == (1, 14):
        os.kill(os.getppid(), 9)
        time.sleep(600)
    return step(self, state, index)
Trainer.step = step_or_kill
"""
    command = [sys.executable, "-m", "mscl_jax.sweep", f"--workdir={tmp_path}", *flags]
    killed = subprocess.run(
        [*command, f"--config={write_sweep(tmp_path, GRID, trap)}"],
        capture_output=True,
        timeout=300,
    )
    assert killed.returncode == -signal.SIGKILL
    (finished,) = tmp_path.glob("runs/*/results.json")
    assert list(tmp_path.glob("runs/*/checkpoints/9"))
    before = finished.stat().st_mtime_ns

    assert sweep(write_sweep(tmp_path, GRID), tmp_path, *flags) == 0
    assert records(tmp_path) == records(whole) and finished.stat().st_mtime_ns == before


@pytest.mark.slow
def test_two_shards_make_the_whole(whole, flags, tmp_path):
    parts = []
    for shard in range(2):
        folder = tmp_path / str(shard)
        assert sweep(write_sweep(tmp_path, GRID), folder, f"--shard={shard}/2", *flags) == 0
        parts.append(records(folder))
    assert list(map(len, parts)) == [2, 2] and parts[0] | parts[1] == records(whole)


@pytest.mark.slow
def test_failures_and_a_crash_stop_no_other_run(flags, tmp_path, monkeypatch, capsys):
    trap = f"""
import os
from mscl_jax.fitting.training.trainer import Trainer
start = Trainer.initial_state
def start_or_crash(self):
    open("{tmp_path}/gpu" + os.environ["CUDA_VISIBLE_DEVICES"], "w")
    if self.learner.seed == 7:
        os.kill(os.getpid(), 9)
    return start(self)
Trainer.initial_state = start_or_crash
"""
    monkeypatch.setattr("mscl_jax.commands.sweep.visible_gpus", lambda: ["0", "2", "5", "6"])
    # The sweep's own process reads the file too.
    monkeypatch.setattr(Trainer, "initial_state", Trainer.initial_state)
    grids = [{"config": "quickstart", **g} for g in [{"seed": [7, 0]}, {"data.sources": "nowhere"}]]
    assert (
        sweep(
            write_sweep(tmp_path, grids, trap),
            tmp_path,
            "--gpus-per-run=2",
            "--keep=record",
            *flags,
        )
        == 1
    )

    printed = capsys.readouterr().err
    assert "2 of 3 runs failed" in printed and "status -9" in printed and "'nowhere'" in printed
    assert len(list(tmp_path.glob("failures/*"))) == 2
    assert len(list(tmp_path.glob("runs/*/results.json"))) == 1
    assert not list(tmp_path.glob("runs/*/model"))
    assert sorted(path.name for path in tmp_path.glob("gpu*")) == ["gpu0,2"]


@pytest.mark.slow
def test_sigterm_makes_the_current_run_save(flags, tmp_path):
    path = write_sweep(tmp_path, GRID)
    long = [
        "--config.train.epochs=100000",
        "--config.train.eval_every=1000000",
        "--config.train.checkpoint_every=0",
    ]
    command = [sys.executable, "-m", "mscl_jax.sweep", f"--config={path}", f"--workdir={tmp_path}"]
    with subprocess.Popen([*command, *flags, *long]) as process:
        while not any(log.stat().st_size for log in tmp_path.glob("runs/*/metrics.jsonl")):
            assert process.poll() is None
            time.sleep(0.1)
        process.terminate()
    assert process.returncode == 143
    (folder,) = tmp_path.glob("runs/*")
    assert len(helpers.saved_steps(folder)) == 1


def test_runs_share_their_data_their_tokens_and_one_compiled_step(
    tiny_flags, tmp_path, monkeypatch
):
    traces, tokenized, real_step = [], [], step_module.train_step
    monkeypatch.setattr(step_module, "train_step", lambda *a: traces.append(1) or real_step(*a))
    changes = [
        {"seed": 1},
        {"scl.temperature": 1},
        {"scl.weight": 2},
        {"train.learning_rate": 0.01},
    ]
    path = write_sweep(tmp_path, [{"config": "quickstart", **change} for change in changes])
    fixed = {k: v for k, v in tiny_flags.items() if k != "train.learning_rate"} | {
        "train.epochs": 1
    }
    runs, inputs = (
        parse_request(str(path), helpers.as_flags(fixed), [], []).expand(),
        SharedInputs(),
    )

    run(runs[0].config, tmp_path / runs[0].name, inputs)
    monkeypatch.setattr("mscl_jax.fitting.inputs.load_examples", None)
    monkeypatch.setattr(
        "mscl_jax.data.tokenizers.VocabularyTokenizer._ids",
        lambda _, texts: tokenized.extend(texts) or [],
    )
    compiled = []
    listener = lambda event, *_, **named: compiled.append((event, named))  # noqa: E731
    jax.monitoring.register_event_duration_secs_listener(listener)
    try:
        for other in runs[1:]:
            run(other.config, tmp_path / other.name, inputs)
    finally:
        jax.monitoring.unregister_event_duration_listener(listener)
    assert (len(traces), tokenized) == (1, [])
    assert compiled and not [named for event, named in compiled if "backend_compile" in event]


@pytest.mark.parametrize(
    "name", sorted(shipped_configs("sweeps").keys() - {"leave_one_domain_out"})
)
def test_shipped_sweeps_expand_to_the_runs_that_they_promise(name, tmp_path, capsys):
    promised = int(re.search(r"(\d+) runs?", shipped_configs("sweeps")[name].read_text())[1])
    assert sweep(name, tmp_path / "unused", "--dry-run") == 0
    assert capsys.readouterr().out.count("to do") == promised
    assert not (tmp_path / "unused").exists()


def test_flags_scale_a_sweep_down():
    only = ["data.corpus=pheme", "method=erm,scl_memory", "scl.memory_size=128"]
    overrides = ["--config.encoder.name=small", "--config.train.epochs=2"]
    configs = [
        r.config for r in parse_request("tan_table1", overrides, ["seed=3,9"], only).expand()
    ]
    assert len(configs) == 2 * 5 * 2
    assert {(c.encoder.name, c.train.epochs, c.seed) for c in configs} == {
        ("small", 2, 3),
        ("small", 2, 9),
    }


@pytest.mark.parametrize(
    ("grid", "flags", "message"),
    [
        (GRID | {"train.epoch": [1]}, [], "Did you mean 'train.epochs'"),
        (GRID | {"scl.temperature": [0.2, -1]}, [], "'scl.temperature': -1"),
        (GRID | {"method": ["erm", "typo"]}, [], "Unknown method"),
        (GRID | {"seed": []}, [], "no values for seed"),
        (GRID | {"train.log_every": [1, 2]}, [], "differ only in"),
        ({"seed": [1]}, [], "must define get_sweep"),
        (GRID, ["--only", "seed=5"], "no run"),
        (GRID, ["--grid", "seed"], "FIELD=VALUE"),
        (GRID, ["--shard=2/2"], "from 0 to N - 1"),
    ],
)
def test_mistakes_are_refused_before_any_run(grid, flags, message, tmp_path, capsys):
    assert sweep(write_sweep(tmp_path, grid), tmp_path / "sweep", *flags) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "sweep").exists()


def test_gpus_are_found_without_starting_them(monkeypatch):
    monkeypatch.setattr(os, "environ", {})
    monkeypatch.setattr(hardware, "_query_gpus", lambda fields: ["V100"] * 3)
    monkeypatch.setattr(hardware, "installed_version", {}.get)
    assert hardware.visible_gpus() == []
    monkeypatch.setattr(hardware, "installed_version", {"jax-cuda12-plugin": "1"}.get)
    assert hardware.visible_gpus() == ["0", "1", "2"]
    os.environ["CUDA_VISIBLE_DEVICES"] = "2,0"
    assert hardware.visible_gpus() == ["2", "0"]


def test_a_star_leaves_out_each_source_in_turn(reviews, tmp_path):
    grid = {"config": "quickstart", "data.path": str(reviews), "data.target": "toys"}
    path = write_sweep(tmp_path, grid | {"data.validation_domain": "*"})
    configs = [run.config.data for run in parse_request(str(path), [], [], []).expand()]
    assert [data.validation_domain for data in configs] == ["", "books", "films", "tools"]

    whole, *others = [make_splits(load_examples(data), data) for data in configs]
    for name, splits in zip(["books", "films", "tools"], others, strict=True):
        assert list(splits.validation.domains) == [name] * 40 and name not in splits.task.domains
        assert list(splits.train.texts) == list(whole.train.texts[whole.train.domains != name])
        assert len(splits.train) + len(splits.source_test) == 80

    configs[0].validation_domain = "toys"
    with pytest.raises(UserError, match="validation_domain"):
        make_splits(load_examples(configs[0]), configs[0])


def test_a_terminal_gets_a_listing_that_fits_and_loses_no_setting(tmp_path, capsys, monkeypatch):
    def settings(text):
        return dict(re.findall(r"([\w.]+)=(\w+(?:\.\d+)?)", text))

    assert sweep("memory_vs_batch", tmp_path / "unused", "--dry-run") == 0
    piped = capsys.readouterr().out.splitlines()[:-1]
    monkeypatch.setenv("COLUMNS", "80")
    for stream in [sys.stdout, sys.stderr]:
        monkeypatch.setattr(stream, "isatty", lambda: True)
    assert sweep("memory_vs_batch", tmp_path / "unused", "--dry-run") == 0
    shown = capsys.readouterr().out.splitlines()[:-1]
    assert max(map(len, shown)) <= 80
    usual, *runs = re.split(r"(?m)^[0-9a-f]{12}  ", "\n".join(shown))
    assert "scl.momentum" in usual
    assert [settings(usual) | settings(run) for run in runs] == list(map(settings, piped))


def test_runs_are_timed_and_named_for_tensorboard(whole):
    for folder in whole.glob("runs/*"):
        seconds = json.loads((folder / "seconds.json").read_text())
        parts = [seconds[part] for part in ["compiling", "training", "validation"]]
        assert min(parts) > 0 and sum(parts) <= seconds["total"] + 0.02
    boards = EventMultiplexer().AddRunsFromDirectory(str(whole / "tensorboard"))
    assert "seed=1, scl.temperature=0.5" in boards.Runs() and len(boards.Runs()) == 4


def test_the_status_counts_each_kind_of_run_and_the_time_left(whole, flags, tmp_path, capsys):
    copy = shutil.copytree(whole, tmp_path / "copy", symlinks=True)
    done, failed, running, silent = sorted(copy.glob("runs/*"))
    (done / "seconds.json").write_text('{"format_version": 1, "total": 3600}')
    for place in [failed, running, silent]:
        (place / "results.json").unlink()
    write_bytes(copy / f"failures/{failed.name}.txt", b"its label\nNo memory.\n")
    write_bytes(copy / f"running/{silent.name}", b'["a lost host", 0, 0]')
    with status.running(copy, running.name):
        while not (copy / "running" / running.name).exists():
            time.sleep(0.01)
        assert helpers.command("sweep", "--status", f"--workdir={copy}") == 0
    printed = capsys.readouterr().out
    assert "1 done, 1 running, 1 failed and 1 waiting" in printed and "No memory." in printed
    assert re.search("About (2:00|1:59)", printed)
    assert sweep(whole / "study.py", copy, *flags, "--dry-run") == 0
    assert "take 3 hours" in capsys.readouterr().err


def test_a_dry_run_counts_the_operations_of_what_is_at_hand(tiny_flags, tmp_path, capsys):
    path = write_sweep(tmp_path, {"config": "quickstart", "seed": [0, 1]})
    assert sweep(path, tmp_path, *helpers.as_flags(tiny_flags), "--dry-run") == 0
    tokens = np.mean([len(text.split()) + 2 for text, *_ in helpers.toy_rows()])
    per_token = 2 * 2 * (4 * 16 * 16 + 2 * 16 * 24)  # Two layers, and two for each weight.
    texts = 2 * (3 * 96 + 24) + 40
    counted = float(re.search(r"on (\S+) operations", capsys.readouterr().err)[1])
    assert counted == pytest.approx(2 * texts * tokens * per_token, rel=0.1)


def test_parts_that_start_together_keep_every_entry(tmp_path):
    def write(seed):
        write_manifest(tmp_path, {str(seed): Config(seed=seed)}, is_part=True)

    with ThreadPoolExecutor(12) as pool:
        list(pool.map(write, range(12)))
    assert len(read_manifest(tmp_path)) == 12


def test_random_search_is_seeded_and_grows_without_changing(tmp_path):
    def drawn(more):
        grid = "{'config': 'quickstart', 'train.learning_rate': stats.loguniform(1e-5, 1e-3), "
        path = write_sweep(tmp_path, f"{grid}{more}}}", "from scipy import stats")
        return [r.config.train.learning_rate for r in parse_request(str(path), [], [], []).expand()]

    many = drawn("'draws': 60, 'scl.weight': stats.uniform(0, 1)")
    assert drawn("'draws': 3") == many[:3] != drawn("'draws': 3, 'draw_seed': 1")
    assert stats.kstest(np.log10(many), stats.uniform(-5, 2).cdf).pvalue > 0.05
    with pytest.raises(UserError, match='Add "draws"'):
        drawn("")


def test_flags_and_grids_reach_an_objectives_fields(tmp_path):
    path = str(
        write_sweep(tmp_path, {"config": str(helpers.OWN_OBJECTIVE), "data.corpus": "sample"})
    )
    runs = parse_request(path, [], ["objectives.Anchor.weight=1,0.5"], []).expand()
    assert [repr(run.config.objectives[0].weight) for run in runs] == ["1.0", "0.5"]
    for flag, words in [("wieght=1", "Did you mean"), ("weight=much", "must be float")]:
        with pytest.raises(UserError, match=words):
            parse_request(path, [f"--config.objectives.Anchor.{flag}"], [], []).expand()
