"""A short run pays for nothing that only a long one needs."""

import importlib.util
import sys

import pytest

from mscl_jax.core import imports
from mscl_jax.fitting.training import loop
from mscl_jax.studies.sweeps.grid import SweepRequest
from tests import helpers


def test_it_compiles_one_shape_even_where_the_sizes_are_given(tiny_flags, tmp_path):
    rows = [[f"{text} " * (1 + n % 7), *rest] for n, (text, *rest) in enumerate(helpers.toy_rows())]
    flags = {
        "data.path": helpers.write_csv(tmp_path / "uneven.csv", rows),
        "encoder.max_length": 32,
    }
    trainer = helpers.make_trainer(tiny_flags | flags | {"train.sizes_per_doubling": 16})
    batches = [trainer.batch(step).tokens for step in range(trainer.total_steps)]
    assert len({(tokens.ids.shape, tokens.width) for tokens in batches}) == 1
    trainer.batches._planned = {}
    assert len({trainer.batch(step).tokens.ids.shape for step in range(trainer.total_steps)}) > 1


@pytest.mark.parametrize("is_long", [False, True])
def test_only_a_long_run_measures_its_gradients(is_long, tiny_flags, tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "_LONG_RUN_STEPS", 13 - is_long)
    monkeypatch.setattr(loop, "gradient_ratios", lambda *_: {"ratio": 1.0})
    assert helpers.train(tmp_path, tiny_flags) == 0
    assert ("ratio" in helpers.logged(tmp_path)[-1]) == is_long


def test_a_sweep_measures_them_for_its_report(tmp_path):
    (tmp_path / "sweep.py").write_text("def get_sweep():\n    return {'config': 'langid_ngrams'}\n")
    for replaced, expected in [({}, True), ({"train.gradient_ratios": [False]}, False)]:
        (run,) = SweepRequest(str(tmp_path / "sweep.py"), replaced, {}).expand()
        assert run.config.train.gradient_ratios == expected


@pytest.mark.parametrize("is_command", [False, True])
def test_only_a_command_hides_pytorch_and_only_for_a_while(is_command, monkeypatch):
    monkeypatch.delitem(sys.modules, "torch", raising=False)
    monkeypatch.setattr(imports.needs_no_torch, "is_set", lambda: is_command)
    with imports.hiding_torch():
        assert (importlib.util.find_spec("torch") is None) == is_command
    assert importlib.util.find_spec("torch")
