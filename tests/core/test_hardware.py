import os

import jax
import pytest

from mscl_jax.core import hardware
from mscl_jax.core.devices import data_mesh
from mscl_jax.fitting.training.trainer import Trainer
from tests import helpers


@pytest.mark.parametrize(
    ("gpus", "installed", "status", "message"),
    [
        (["Tesla V100-SXM2-16GB, 7.0"], {"jax-cuda13-plugin": "0.10.2"}, 2, "CUDA 13 dropped it"),
        (["Tesla V100-PCIE-32GB, 7.0"], {"nvidia-cudnn-cu12": "9.11.0.98"}, 2, ".[v100]"),
        (
            ["V100, 7.0", "H100, 9.0"],
            {"jax-cuda13-plugin": "0.10.2"},
            130,
            "V100",
        ),
        (["Tesla V100-SXM2-16GB, 7.0"], {"nvidia-cudnn-cu12": "9.10.2.21"}, 130, None),
        (["Tesla P100-PCIE-16GB, 6.0"], {"nvidia-cudnn-cu12": "9.12.0.1"}, 2, "has a Tesla P100"),
        (["GeForce GTX 1080 Ti, 6.1"], {"jax-cuda13-plugin": "0.10.2"}, 2, ".[v100]"),
        (["Tesla T4, 7.5"], {"jax-cuda13-plugin": "0.10.2"}, 130, None),
        (["NVIDIA H100, 9.0"], {"jax-cuda13-plugin": "0.10.2"}, 130, None),
    ],
)
def test_an_old_gpu_with_the_wrong_libraries_is_told_so(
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
    assert message in printed if message else "JAX cannot use" not in printed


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


@pytest.mark.parametrize(
    ("batch_size", "chunk_size", "idle"), [(2, 0, 6), (8, 0, 0), (9, 0, 3), (15, 0, 0), (8, 4, 4)]
)
def test_idle_devices_are_those_that_get_no_text(batch_size, chunk_size, idle, encoder_flags):
    sizes = {"train.batch_size": batch_size, "train.chunk_size": chunk_size}
    trainer = helpers.make_trainer(encoder_flags["byte_cnn"] | sizes, devices=8)
    texts_by_device = helpers.microbatch(trainer).mask.reshape(8, -1).sum(axis=1)
    assert trainer.setup.idle_devices == (texts_by_device == 0).sum() == idle


def test_a_run_warns_of_idle_devices(encoder_flags, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("mscl_jax.runs.running.data_mesh", data_mesh)
    helpers.interrupt_at(monkeypatch, 0)
    assert helpers.train(tmp_path, encoder_flags["byte_cnn"] | {"train.batch_size": 2}) == 130
    assert "6 of the 8 devices compute only padding" in capsys.readouterr().err


def test_an_accelerator_predicts_in_half_precision_unless_it_overflows(tiny_flags, monkeypatch):
    trainer, texts = helpers.make_trainer(tiny_flags), ["great", "awful book"]
    exact = trainer.bundle(trainer.initial_state().params["model"])
    layer = exact.params["encoder"]["layer_0"]
    expected = exact.predict(texts).features
    monkeypatch.setattr(hardware.Chip, "of", lambda _: hardware.Chip("gpu", 7.0))
    assert 1e-5 < abs(exact.on(data_mesh(1)).predict(texts).features - expected).max() < 2e-2

    layer["expand"]["kernel"] *= 1e6
    ours, expected = exact.on(data_mesh(1)).predict(texts), exact.predict(texts)
    helpers.assert_trees_close(ours.features, expected.features, atol=1e-6)
