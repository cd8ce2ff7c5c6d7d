"""Two real processes on loopback, with two devices each."""

import ipaddress
import os
import signal
import socket
import subprocess
import sys

import numpy as np
import pytest

from tests import helpers
from tests.helpers import logged, results, saved_steps, train_arguments

# A process signals itself, since a signal from outside would race with steps this short.
PROGRAM = """
import os, runpy
from mscl_jax.fitting.training.trainer import Trainer
step = Trainer.step
def step_or_signal(self, state, index):
    if index == {at}:
        os.kill(os.getpid(), {number})
    return step(self, state, index)
Trainer.step = step_or_signal
runpy.run_module("mscl_jax.train", run_name="__main__")
"""


@pytest.fixture(scope="module")
def flags(encoder_flags):
    # The collectives listen at the host name's address.
    if not ipaddress.ip_address(socket.gethostbyname(socket.gethostname())).is_loopback:
        pytest.skip("the host name does not resolve to loopback")
    return encoder_flags["transformer"] | {
        "encoder.dropout": 0,
        "train.batch_size": 14,
        "train.max_steps": 20,
        "train.eval_every": 20,
        "train.checkpoint_every": 4,
        "train.log_every": 1,
    }


def train_on_one_device(folder, flags, stop_at=None):
    with pytest.MonkeyPatch.context() as patch:
        helpers.interrupt_at(patch, stop_at)
        return helpers.train(folder, flags)


@pytest.fixture(scope="module")
def alone(flags, tmp_path_factory):
    folder = tmp_path_factory.mktemp("alone")
    assert train_on_one_device(folder, flags) == 0
    return folder


def train_on_two_hosts(folder, flags, at=-1, number=0, on_second=()):
    """The second host signals itself before update `at`. Returns exit statuses and outputs."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    environment = {k: v for k, v in os.environ.items() if not k.lower().endswith("_proxy")}
    environment |= {"JAX_NUM_CPU_DEVICES": "2", "HF_HUB_OFFLINE": "1"}
    common = [*train_arguments(folder, flags), f"--coordinator={address}", "--processes=2"]
    hosts = [
        subprocess.Popen(
            [
                *[sys.executable, "-c", program, *common, *own],
                *[f"--process-index={index}", "--heartbeat-seconds=10"],
            ],
            env=environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        for index, (program, own) in enumerate(
            [
                (PROGRAM.format(at=-1, number=0), ()),
                (PROGRAM.format(at=at, number=int(number)), on_second),
            ]
        )
    ]
    try:
        outputs = [host.communicate(timeout=240)[0] for host in hosts]
    finally:
        for host in hosts:
            host.kill()
    print(*outputs, sep="\n--------\n")
    return [host.returncode for host in hosts], outputs


def assert_matches(folder, alone):
    ours, theirs = logged(folder), logged(alone)
    assert [row["step"] for row in ours] == list(range(1, 21))
    np.testing.assert_allclose(
        [row["loss"] for row in ours], [row["loss"] for row in theirs], atol=1e-5, rtol=0
    )
    for scores in [lambda r: r["validation"], lambda r: r["targets"]["toys"]]:
        for name in ["n", "accuracy", "loss"]:
            expected = scores(results(alone))[name]
            assert scores(results(folder))[name] == pytest.approx(expected, abs=1e-5)


@pytest.mark.slow
def test_a_killed_host_fails_both_and_the_rerun_matches_one_process(flags, alone, tmp_path):
    statuses, _ = train_on_two_hosts(tmp_path, flags, at=14, number=signal.SIGKILL)
    assert statuses[0] != 0 and statuses[1] == -signal.SIGKILL
    assert saved_steps(tmp_path)[-1] in {8, 12}

    statuses, outputs = train_on_two_hosts(tmp_path, flags)
    assert statuses == [0, 0]
    assert ["Resuming" in output and "accuracy" in output for output in outputs] == [True, False]
    assert_matches(tmp_path, alone)


@pytest.mark.parametrize(
    ("is_sharded", "number"),
    [pytest.param(False, signal.SIGINT, marks=pytest.mark.slow), (True, signal.SIGTERM)],
)
def test_a_run_moves_from_one_device_to_two_hosts_and_back(
    is_sharded, number, flags, alone, tmp_path
):
    flags = flags | {"train.shard_parameters": is_sharded}
    assert train_on_one_device(tmp_path, flags, stop_at=5) == 130
    statuses, outputs = train_on_two_hosts(tmp_path, flags, at=10, number=number)
    assert statuses == [128 + number] * 2
    assert all("Saved step 13 and stopped" in output for output in outputs)
    assert train_on_one_device(tmp_path, flags) == 0
    assert_matches(tmp_path, alone)


@pytest.mark.slow
def test_sharded_hosts_pass_a_damaged_checkpoint_and_export_the_whole_model(flags, alone, tmp_path):
    assert train_on_one_device(tmp_path, flags, stop_at=9) == 130
    helpers.damage(tmp_path / "checkpoints" / "8", "flip")
    statuses, outputs = train_on_two_hosts(tmp_path, flags | {"train.shard_parameters": True})
    assert statuses == [0, 0] and "Resuming from step 4" in outputs[0]
    assert_matches(tmp_path, alone)

    helpers.assert_predicts_its_target_loss(
        tmp_path, flags["data.path"], tmp_path / "out.csv", alone
    )


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--config.seed=1", "differ in: seed"),
        pytest.param(
            "--workdir={folder}/own", "not the folder that host 0 writes", marks=pytest.mark.slow
        ),
    ],
)
def test_hosts_that_disagree_both_say_why(flag, message, flags, tmp_path):
    on_second = [flag.format(folder=tmp_path)]
    statuses, outputs = train_on_two_hosts(tmp_path, flags, on_second=on_second)
    assert statuses == [2, 2]
    assert all(message in output and "Traceback" not in output for output in outputs)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--processes=2"], "Give all of"),
        (["--coordinator=127.0.0.1", "--processes=2", "--process-index=0"], "HOST:PORT"),
        (["--coordinator=127.0.0.1:1", "--processes=2", "--process-index=2"], "from 0 to 1"),
    ],
)
def test_mistaken_flags(arguments, message, capsys):
    assert helpers.command("train", "--config=quickstart", *arguments) == 2
    assert message in capsys.readouterr().err
