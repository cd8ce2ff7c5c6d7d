"""The launchers, against stand-ins for gcloud, pip, uv, Slurm and training itself."""

import json
import os
import shlex
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests import helpers

LAUNCH = Path(__file__).parent.parent / "launch"
TRAIN = ["--config=cd", "--workdir=gs://bucket/run", '--config.data.target=it\'s; $(a b) `c` "d"']
STAND_INS = {
    "gcloud": f'exec "{sys.executable}" -S "{Path(__file__).with_name("fake_gcloud.py")}" "$@"',
    "python3": 'mkdir -p "$7/bin" && cp "$FAKE_CLOUD/uv" "$7/bin"',
    "uv": 'echo "$@" >> "$FAKE_CLOUD/uv.log"; mkdir -p .venv/bin; cp "$FAKE_CLOUD/mscl" .venv/bin',
    # It trains until the test writes an exit status.
    "mscl": """
        trap 'exit 143' TERM
        printf '%s\\n' "$@" > "$HOME/arguments"
        echo "step 1"
        for _ in $(seq 1200); do
            [ -s "$FAKE_CLOUD/outcome" ] && exit "$(cat "$FAKE_CLOUD/outcome")"
            [ "$(cat "$FAKE_CLOUD/node")" = READY ] || exit 1
            sleep 0.05
        done""",
    "srun": 'printf "%s\\n" "$SRUN_CPUS_PER_TASK" "$@" > "$FAKE_CLOUD/srun.log"; exit "$OUTCOME"',
    "sbatch": 'printf "%s\\n" "$@" > "$FAKE_CLOUD/sbatch_arguments"',
    "scontrol": 'echo "$@" > "$FAKE_CLOUD/scontrol_arguments"',
}


@pytest.fixture
def cloud(tmp_path, monkeypatch):
    for name, script in STAND_INS.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    # A checkout of its own, since the tests may run from an archive.
    shutil.copytree(LAUNCH, tmp_path / "checkout" / "launch")
    (tmp_path / "checkout" / ".gitignore").write_text("secret\n")
    (tmp_path / "checkout" / "secret").touch()
    subprocess.run(["git", "init", "--quiet", tmp_path / "checkout"], check=True)
    monkeypatch.setenv("FAKE_CLOUD", str(tmp_path))
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.chdir(tmp_path / "checkout")
    yield tmp_path
    (tmp_path / "outcome").write_text("0")


def begin(action, *flags):
    command = [sys.executable, "launch/tpu.py", action, "mine", "--zone=z", "--poll-seconds=0.05"]
    command += [] if "--type=checked" in flags else ["--skip-data-check"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return subprocess.Popen([*command, *flags], **pipes)


def finish(process, status=0):
    output = process.communicate(timeout=60)[0]
    assert process.returncode == status, output
    return output


def launch(action, *flags, status=0):
    return finish(begin(action, *flags), status)


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def calls(cloud, verb):
    path = cloud / "calls"
    lines = path.read_text().splitlines() if path.exists() else []
    return [call for call in map(json.loads, lines) if call[1] == verb]


def is_training(cloud, starts=1):
    started = [call for call in calls(cloud, "ssh") if "worker.sh start" in call[4]]
    return len(started) == starts and (cloud / "worker1" / "arguments").exists()


@pytest.mark.parametrize("queued", [[], ["--queued"]])
def test_a_whole_life_with_an_outage_a_preemption_and_a_shortage(queued, cloud):
    flags = ["--type=v6e-16", "--spot", "--project=p", "--delete-when-done", *queued]
    watcher = begin("run", *flags, "--", *TRAIN)
    wait_until(lambda: is_training(cloud))
    assert launch("status").count("training: running") == 2
    assert launch("logs").count("step 1") == 2

    (cloud / "outage").touch()
    wait_until(lambda: not (cloud / "outage").exists())
    (cloud / "shortage").touch()
    if queued:
        (cloud / "queue").write_text("SUSPENDED")
    (cloud / "node").write_text("PREEMPTED")
    wait_until(lambda: is_training(cloud, starts=2))
    for home in [cloud / "worker0", cloud / "worker1"]:
        wait_until(lambda home=home: (home / "arguments").read_text())
        assert (home / "arguments").read_text().splitlines() == ["train", "--distributed", *TRAIN]
        assert not (home / "mscl_jax" / "secret").exists()

    (cloud / "outcome").write_text("0")
    assert finish(watcher).count("interrupted") == 1
    assert (len(calls(cloud, "create")), len(calls(cloud, "delete"))) == (3, 2)
    version = "--runtime-version" if queued else "--version"
    expected = {"--accelerator-type=v6e-16", "--spot", f"{version}=v2-alpha-tpuv6e", "--project=p"}
    assert expected < set(calls(cloud, "create")[1])
    assert (cloud / "uv.log").read_text().count(".[tpu,ray]") == 4
    assert "TPU ABSENT, queue ABSENT" in launch("status")


def test_a_tpu_that_is_being_deleted_is_waited_for_and_replaced(cloud):
    watcher = begin("run", "--type=v4-8", "--spot", "--", *TRAIN)
    wait_until(lambda: is_training(cloud))
    (cloud / "node").write_text("DELETING")
    assert any("Waiting until the old" in line for line in watcher.stdout)
    assert len(calls(cloud, "create")) == 1
    (cloud / "deleted").touch()
    wait_until(lambda: is_training(cloud, starts=2))
    (cloud / "outcome").write_text("0")
    finish(watcher)
    assert (len(calls(cloud, "create")), calls(cloud, "delete")) == (2, [])


def test_step_by_step_starts_once_and_stops(cloud):
    launch("create", "--type=v5e-8")
    assert "--accelerator-type=v5litepod-8" in calls(cloud, "create")[0]
    launch("install")
    assert launch("status").count("training: idle") == 2
    launch("start", "--", *TRAIN)
    assert launch("start", "--", *TRAIN).count("running already") == 2
    launch("stop")
    wait_until(lambda: launch("status").count("training: stopped") == 2)
    launch("delete")
    assert not (cloud / "node").exists()


def test_a_failure_shows_the_log_and_is_not_retried(cloud):
    (cloud / "outcome").write_text("2")
    output = launch("run", "--type=v4-8", "--delete-when-done", "--", *TRAIN, status=1)
    assert "step 1" in output and "exited 2" in output
    assert (len(calls(cloud, "create")), calls(cloud, "delete")) == (1, [])


def test_restarts_are_limited(cloud):
    (cloud / "outcome").write_text("143")
    assert "Gave up" in launch("run", "--type=v4-8", "--max-restarts=1", "--", *TRAIN, status=1)
    assert (len(calls(cloud, "create")), len(calls(cloud, "scp"))) == (1, 2)


def test_a_dry_run_prints_quoted_commands_and_runs_none(cloud):
    printed = launch("run", "--type=v4-8", "--dry-run", "--", *TRAIN).splitlines()
    commands = [shlex.split(line) for line in printed]
    assert [c[4] for c in commands if c[4] != "describe"] == ["create", "scp", *["ssh"] * 3]
    assert shlex.split(commands[-1][7].removeprefix("--command="))[3:] == TRAIN
    assert not (cloud / "calls").exists()


def test_a_spot_run_must_keep_its_folder_in_a_bucket(cloud):
    assert "gs://" in launch("run", "--type=v4-8", "--spot", "--", "--config=cd", status=2)
    assert not (cloud / "calls").exists()


@pytest.mark.parametrize("outcome", [0, 1, 143])
def test_slurm_requeues_only_a_run_that_saved_on_sigterm(outcome, cloud):
    environment = os.environ | {"OUTCOME": str(outcome), "SLURM_JOB_ID": "7"}
    environment["SLURM_CPUS_PER_TASK"] = "6"
    assert subprocess.run([LAUNCH / "slurm.sh", *TRAIN], env=environment).returncode == outcome
    cpus, _, _, _, *arguments = (cloud / "srun.log").read_text().splitlines()
    assert (cpus, arguments) == ("6", TRAIN)
    assert (cloud / "scontrol_arguments").exists() == (outcome == 143)


@pytest.mark.parametrize("outcome", [0, 2])
def test_slurm_submits_only_after_the_data_is_checked(outcome, cloud, monkeypatch):
    monkeypatch.setenv("HOME", str(cloud))
    (cloud / "outcome").write_text(str(outcome))
    assert subprocess.run([LAUNCH / "slurm.sh", *TRAIN]).returncode == outcome
    assert (cloud / "arguments").read_text().splitlines() == ["train", *TRAIN, "--check-data"]
    assert (cloud / "sbatch_arguments").exists() == (outcome == 0)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--config=custom", "--config.data.path=sent.csv"], ""),
        (["--config=custom", "--config.data.path=secret"], "does not exist"),
        (["sweep", "--config=leave_one_domain_out", "--config.data.path={}/here.csv"], "not reach"),
        (["--config=quickstart", "--config.cnn.word_vectors=secret"], "not reach"),
        (["--config=cl"], "ask at https://zenodo.org"),
    ],
)
def test_nothing_is_rented_for_data_that_would_not_arrive(arguments, message, cloud, monkeypatch):
    for name in ["checkout/sent.csv", "checkout/secret", "here.csv", "webis.csv"]:
        helpers.write_csv(cloud / name, helpers.toy_rows())
    monkeypatch.setenv("MSCL_DATA_DIR", str(cloud))
    (cloud / "outcome").write_text("0")
    arguments = [argument.format(cloud) for argument in arguments]
    assert message in launch("run", "--type=checked", "--", *arguments, status=int(bool(message)))
    assert (cloud / "calls").exists() == (not message)


@pytest.mark.parametrize("kind", [[], ["sweep"]])
def test_a_dry_run_checks_the_config(kind, cloud):
    printed = launch(
        "run", "--type=checked", "--dry-run", "--", *kind, "--config=nonsense", status=1
    )
    assert "Unknown" in printed and "gcloud" not in printed


def test_a_sweeps_workers_share_a_token_and_the_first_ones_address(cloud):
    stand_in = 'printf "%s\\n" "$RAY_AUTH_TOKEN" "$@" > "$HOME/arguments"\n'
    (cloud / "checkout/launch/ray_sweep.sh").write_text(stand_in)
    launch("run", "--type=v6e-16", "--", "sweep", "--workdir=gs://bucket/sweep")
    first, second = ((cloud / f"worker{n}/arguments").read_text().split() for n in range(2))
    assert first == second == [first[0], "127.0.0.1", "127.0.0.1", "--workdir=gs://bucket/sweep"]
    assert len(first[0]) == 64 and first[0] not in (cloud / "calls").read_text()


def test_slurms_dry_run_prints_an_array_and_submits_nothing(cloud, monkeypatch):
    monkeypatch.setenv("HOME", str(cloud))
    (cloud / "outcome").write_text("0")
    printed = subprocess.check_output([LAUNCH / "slurm.sh", "--dry-run", "sweep", "--config=x"])
    assert b"sbatch --array=0-7 " in printed and not (cloud / "sbatch_arguments").exists()
    assert (cloud / "arguments").read_text().split() == ["sweep", "--config=x", "--dry-run"]
