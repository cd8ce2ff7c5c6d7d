import dataclasses
import json
import re

import jax
import pytest

from mscl_jax.commands.flags import parse_config
from mscl_jax.diagnostics.planning import catalogue
from mscl_jax.diagnostics.planning.memory import Step
from mscl_jax.fitting.setup import Setup
from tests import helpers


@pytest.fixture(autouse=True)
def no_tpu_compiler(monkeypatch):
    """Even where it is installed, so that the figures are the same everywhere."""
    monkeypatch.setattr(catalogue, "installed_version", lambda _: None)


def plan(*arguments):
    return helpers.command("plan", "--config=cd", *arguments)


@pytest.mark.slow
def test_it_suggests_settings_that_fit_from_a_config_alone(tmp_path, monkeypatch, capsys):
    sizes = {"hidden_size": 256, "num_hidden_layers": 3, "num_attention_heads": 4}
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "bert", **sizes}))
    small = dataclasses.replace(catalogue.KINDS["v5e"], usable_bytes=catalogue.GIB / 2)
    monkeypatch.setitem(catalogue.KINDS, "v5e", small)
    assert (
        plan("--device=v5e", f"--config.encoder.name={tmp_path}", "--config.train.batch_size=48")
        == 0
    )

    _, source, *tries = capsys.readouterr().out.splitlines()
    assert "CPU compiler" in source and "estimate" in source
    figures = [float(re.search(r": ([\d.]+) GiB", line)[1]) for line in tries]
    assert figures == sorted(set(figures), reverse=True) and figures[-1] < 0.5 < figures[-2]
    assert ["does not fit" in line for line in tries] == [True] * (len(tries) - 1) + [False]
    assert "rematerialize=true --config.train.chunk_size=12" in tries[-1]


def test_it_says_when_nothing_fits(encoder_flags, monkeypatch, capsys):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_MEM_FRACTION", "1e-9")
    flags = helpers.as_flags(encoder_flags["byte_cnn"] | {"method": "moe"})
    assert plan("--device=v100-2", *flags) == 0
    printed = capsys.readouterr().out
    assert "2 x v100, in float16" in printed
    assert "shard_parameters=true" in printed and "Nothing tried fits" in printed


@pytest.mark.parametrize(
    ("refusal", "figure"),
    [
        ("Ran out of memory on HBM: HLO temporaries (103.17G) exceed HBM (15.75G).", "103.17"),
        ("Ran out of memory in memory space hbm. Used 1.5T of 15.75G hbm.", "1536.00"),
        ("Allocation (size=21474836480) would exceed memory (size=17179869184)", "20.00"),
    ],
)
def test_the_tpu_compilers_refusal_gives_the_figure(refusal, figure, monkeypatch, capsys):
    def refuse(_):
        raise jax.errors.JaxRuntimeError(f"RESOURCE_EXHAUSTED: {refusal}")

    monkeypatch.setattr(Step, "compile", refuse)
    assert plan("--device=v5e", "--config.encoder.name=byte_cnn", "--config.cnn.widths=2") == 0
    assert re.search(f"As configured: {figure} GiB.* does not fit", capsys.readouterr().out)


def test_the_planned_state_is_the_one_that_training_holds(encoder_flags):
    flags = encoder_flags["byte_cnn"] | {"method": "cond", "train.shard_parameters": True}
    trainer, config = helpers.make_trainer(flags, 4), parse_config("cd", helpers.as_flags(flags))
    target = catalogue.find_target("v4-8")
    step = Step(Setup.of(config, target.mesh, target.chip), trainer.learner.model.task)
    leaves = jax.tree.leaves(trainer.initial_state())
    assert step.state_bytes == sum(leaf.addressable_shards[0].data.nbytes for leaf in leaves)


@pytest.mark.parametrize(
    ("device", "message"),
    [("v10", "Did you mean 'v100'"), ("v5e-3", "v5e-4, v5e-8"), ("h100-x", "as in h100-8")],
)
def test_unknown_devices(device, message, capsys):
    assert plan(f"--device={device}") == 2
    assert message in capsys.readouterr().err
