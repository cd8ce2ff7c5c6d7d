import os

import jax
import pytest

from mscl_jax.runtime import hardware
from mscl_jax.training.trainer import Trainer
from tests import helpers


@pytest.mark.parametrize(
    ("gpus", "installed", "status", "message"),
    [
        (["Tesla V100-SXM2-16GB"], {"jax-cuda13-plugin": "0.10.2"}, 2, "CUDA 13 dropped it"),
        (["Tesla V100-PCIE-32GB"], {"nvidia-cudnn-cu12": "9.11.0.98"}, 2, ".[v100]"),
        (["Tesla V100-SXM2-16GB", "NVIDIA H100"], {"jax-cuda13-plugin": "0.10.2"}, 130, "V100"),
        (["Tesla V100-SXM2-16GB"], {"nvidia-cudnn-cu12": "9.10.2.21"}, 130, None),
        (["NVIDIA H100"], {"jax-cuda13-plugin": "0.10.2"}, 130, None),
    ],
)
def test_a_v100_with_the_wrong_libraries_is_told_so(
    gpus, installed, status, message, tmp_path, monkeypatch, capsys
):
    (tmp_path / "nvidia-smi").write_text("#!/bin/sh\n" + "".join(f"echo {g}\n" for g in gpus))
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.delenv("JAX_PLATFORMS")
    monkeypatch.setattr(hardware, "installed_version", installed.get)

    def interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr("mscl_jax.commands.train.run", interrupt)
    assert helpers.train(tmp_path / "run", {}) == status
    printed = capsys.readouterr().err
    assert message in printed if message else "V100" not in printed


@pytest.mark.parametrize("config", ["cl", "cd"])
def test_a_config_for_an_accelerator_warns_on_a_cpu(config, tmp_path, capsys):
    assert helpers.train(tmp_path, {"data.path": tmp_path / "absent"}, config) == 2
    assert ("found only a CPU" in capsys.readouterr().err) == (config == "cl")


def test_running_out_of_memory_points_to_plan(encoder_flags, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(
        Trainer, "initial_state", lambda _: jax.numpy.ones(2**55).block_until_ready()
    )
    assert helpers.train(tmp_path, encoder_flags["byte_cnn"]) == 1
    printed = capsys.readouterr().err
    assert (
        "ran out of memory" in printed and "mscl plan --config=quickstart --config.data" in printed
    )


def test_an_accelerator_gets_few_aligned_shapes(tiny_flags, monkeypatch):
    flags = tiny_flags | {"encoder.max_length": 13, "train.batch_size": 40}
    del flags["train.sizes_per_doubling"]
    on_cpu = helpers.make_trainer(flags, config_name="cd")
    monkeypatch.setattr(hardware.Chip, "of", lambda _: hardware.Chip("tpu"))
    on_tpu = helpers.make_trainer(flags, config_name="cd")
    assert on_tpu.learner.compute.dtype == "bfloat16"
    for step in range(9):
        tokens = helpers.microbatch(on_tpu, step).tokens
        assert tokens.width == 16 and tokens.ids.shape[1] % 128 == 0
        expected = helpers.unpacked(helpers.microbatch(on_cpu, step).tokens)
        helpers.assert_trees_close(helpers.unpacked(tokens), expected, atol=0)
