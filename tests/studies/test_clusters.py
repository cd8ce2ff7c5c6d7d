"""Sweeps on a real Ray and a real Slurm, each in a network namespace."""
# ruff: noqa: F811  (Fixtures are imported from test_sweep.)

import shlex
import shutil
import tempfile
from pathlib import Path

import pytest

from mscl_jax import UserError
from mscl_jax.studies.sweeps.cluster import share_of_a_run
from tests import helpers
from tests.helpers.namespaces import run_isolated
from tests.studies.test_sweep import GRID, flags, records, whole, write_sweep  # noqa: F401

LAUNCH = Path(__file__).parents[2] / "launch"
# Each start is noted. A run that is to be interrupted waits at step 14, and the others wait for it.
TRAP = """
import os, pathlib, time
from mscl_jax.fitting.training.trainer import Trainer
step = Trainer.step
def noted_step(self, state, index):
    node, trapped = os.environ.get("NODE"), pathlib.Path("trapped")
    if not hasattr(self, "is_noted"):
        self.is_noted = True
        with open("starts", "a") as file:
            print(node, os.environ.get("TPU_VISIBLE_CHIPS"), index, file=file)
    if index == 14 and not trapped.exists():
        if node == "doomed":
            trapped.touch()
            while not pathlib.Path("released").exists():
                time.sleep(0.05)
            time.sleep(1)
        while not trapped.exists():
            time.sleep(0.05)
    return step(self, state, index)
Trainer.step = noted_step
"""


@pytest.fixture
def short_folder():
    """For sockets, whose paths are limited."""
    with tempfile.TemporaryDirectory() as folder:
        yield folder


def starts(folder):
    return [tuple(line.split()) for line in (folder / "starts").read_text().splitlines()]


def test_a_lost_nodes_run_goes_on_elsewhere_and_each_has_a_chip(
    whole, flags, tmp_path, short_folder
):
    write_sweep(tmp_path, GRID, TRAP)
    script = f"""
    sweep=(--config=study.py --workdir=sweep {shlex.join(flags)})
    NODE=doomed RAY_OVERRIDE_RESOURCES='{{"TPU": 1}}' {LAUNCH}/ray_sweep.sh 127.0.0.2 127.0.0.3 &
    NODE=head RAY_OVERRIDE_RESOURCES='{{"TPU": 2}}' \\
        {LAUNCH}/ray_sweep.sh 127.0.0.2 127.0.0.2 "${{sweep[@]}}" &
    head=$!
    until [ -e trapped ]; do kill -0 $head; sleep 0.2; done
    ! RAY_AUTH_MODE=token RAY_AUTH_TOKEN=wrong ray health-check --address=127.0.0.2:6391 || exit 9
    kill -9 $(grep -lz '^NODE=doomed' /proc/[0-9]*/environ | cut -d/ -f3) || true
    wait $head
    """
    # With these, Ray need not ask Google's metadata server what the declared chips are.
    chips = {
        "TPU_ACCELERATOR_TYPE": "v4-8",
        "TPU_NAME": "t",
        "TPU_WORKER_ID": 0,
        "TPU_TOPOLOGY": "2x2x1",
    }
    checks = {"RAY_health_check_period_ms": 1000, "RAY_health_check_initial_delay_ms": 0}
    printed = run_isolated(
        script, tmp_path, RAY_AUTH_TOKEN="secret", RAY_TMPDIR=short_folder, **chips, **checks
    )
    assert printed.count("] finished") == 4 and records(tmp_path / "sweep") == records(whole)
    assert {chip for node, chip, _ in starts(tmp_path) if node == "head"} == {"0", "1"}
    assert sorted(step for *_, step in starts(tmp_path)) == ["0"] * 4 + ["12"]


@pytest.mark.slow
def test_a_local_cluster_is_closed_and_its_runs_save_on_sigterm(
    whole, flags, tmp_path, short_folder
):
    write_sweep(tmp_path, GRID, TRAP)
    script = f"""
    ip address add 10.1.1.1/32 dev lo; ip route add default dev lo src 10.1.1.1
    sweep=(mscl sweep --cluster=local --config=study.py --workdir=sweep {shlex.join(flags)})
    NODE=doomed "${{sweep[@]}}" &
    until [ -e trapped ]; do kill -0 $!; sleep 0.2; done
    ss -Hltn > listening
    kill $!; sleep 3; touch released; wait $! || echo "status $?"
    "${{sweep[@]}}"
    """
    assert "status 143" in run_isolated(script, tmp_path, RAY_TMPDIR=short_folder)
    addresses = [line.split()[3] for line in (tmp_path / "listening").read_text().splitlines()]
    assert addresses and all("127.0.0.1" in address for address in addresses), addresses
    assert records(tmp_path / "sweep") == records(whole)
    assert sorted(step for *_, step in starts(tmp_path)) == ["0"] * 4 + ["15"]


def test_a_run_gets_accelerators_or_else_a_nodes_cores():
    assert share_of_a_run([{"CPU": 8}, {"CPU": 4, "GPU": 4}], 2, 0) == {"GPU": 2}
    assert share_of_a_run([{"CPU": 8}, {"CPU": 4}], 1, 0) == {"CPU": 4}
    assert share_of_a_run([{"CPU": 8}], 1, 2) == {"CPU": 2}
    with pytest.raises(UserError, match="needs 8 of TPU"):
        share_of_a_run([{"TPU": 4}, {"TPU": 4}], 8, 0)


# One node, with four devices that stand for GPUs.
SLURM = """
cat > slurm.conf <<END
ClusterName=test
SlurmctldHost=localhost
SlurmUser=root
AuthInfo=socket=$SOCKETS/munge,cred_expire=5
StateSaveLocation=$SOCKETS/state
SlurmdSpoolDir=$SOCKETS/spool
SlurmctldPidFile=$SOCKETS/ctld.pid
SlurmdPidFile=$SOCKETS/d.pid
SlurmctldLogFile=$PWD/ctld.log
SlurmdLogFile=$PWD/d.log
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=sched_interval=1,batch_sched_delay=0
SlurmdParameters=config_overrides
GresTypes=gpu
NodeName=localhost CPUs=16 Gres=gpu:4
PartitionName=all Nodes=localhost Default=YES
END
echo 'Name=gpu File=/dev/null,/dev/zero,/dev/full,/dev/random' > gres.conf
export SLURM_CONF=$PWD/slurm.conf
ip address add 10.1.1.1/32 dev lo
mungekey --create --keyfile=$SOCKETS/key
munged --force --socket=$SOCKETS/munge --key-file=$SOCKETS/key --pid-file=$SOCKETS/m.pid \\
    --log-file=$SOCKETS/m.log --seed-file=$SOCKETS/seed
slurmctld; slurmd
NODE=doomed {submit}
until [ -e trapped ]; do
    [ -n "$(squeue -h)" ] || {{ cat slurm-*.out *.log; exit 1; }}
    sleep 0.5
done
scancel --signal=TERM {job}; touch released
while [ -n "$(squeue -h)" ]; do sleep 1; done
scontrol --oneliner show job; cat slurm-*.out
"""
needs_slurm = pytest.mark.skipif(not shutil.which("slurmctld"), reason="Slurm is not installed.")


@pytest.mark.slow
@needs_slurm
def test_slurm_requeues_one_job_of_a_sweep(whole, flags, tmp_path, short_folder):
    trap = TRAP.replace(
        'os.environ.get("NODE")', '"doomed" * (os.getenv("SLURM_ARRAY_TASK_ID") == "1")'
    )
    write_sweep(tmp_path, GRID, trap)
    submit = f"JOBS=2 {LAUNCH}/slurm.sh sweep --config=study.py --workdir=sweep {shlex.join(flags)}"
    printed = run_isolated(SLURM.format(submit=submit, job="1_1"), tmp_path, SOCKETS=short_folder)
    assert (printed.count("Restarts=1"), printed.count("JobState=COMPLETED")) == (1, 2), printed
    assert records(tmp_path / "sweep") == records(whole) and "Resuming from step 15" in printed


@pytest.mark.slow
@needs_slurm
def test_slurm_requeues_a_run_of_four_tasks(flags, tmp_path, short_folder):
    config = "from mscl_jax.config.loading import configure\n"
    config += "get_config = lambda: configure('quickstart', {})"
    (tmp_path / "run.py").write_text(TRAP + config)
    given = [*flags, "--config.encoder.dropout=0"]
    submit = f"{LAUNCH}/slurm.sh --config=run.py --workdir=run {shlex.join(given)}"
    printed = run_isolated(SLURM.format(submit=submit, job="1"), tmp_path, SOCKETS=short_folder)
    assert "Restarts=1" in printed and "JobState=COMPLETED" in printed, printed
    assert "Using 4 x cpu" in printed and "Resuming from step" in printed
    assert (
        helpers.command("train", "--config=quickstart", f"--workdir={tmp_path}/alone", *given) == 0
    )
    ours, theirs = ([row["loss"] for row in helpers.logged(tmp_path / n)] for n in ["run", "alone"])
    assert ours == pytest.approx(theirs, abs=1e-4)
