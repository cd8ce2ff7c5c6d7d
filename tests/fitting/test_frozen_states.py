"""Tuning an encoder's top from what its frozen layers have left in the cache."""

import dataclasses
import os

import jax
import numpy as np
import pytest

from mscl_jax.encoders.compute import Compute
from mscl_jax.fitting.training import frozen_states
from mscl_jax.fitting.training.learner import make_learner
from mscl_jax.runs.migration import StoredConfig
from tests import helpers
from tests.helpers import DEBERTA, MODERNBERT, make_trainer, run_steps


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("MSCL_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache/states"


@pytest.fixture
def flags(tiny_flags):
    return tiny_flags | {"method": "erm", "train.frozen_layers": 1}


def read(flags):
    (trainer := make_trainer(flags)).read_frozen_layers()
    return trainer


def files(cache):
    return {path: path.read_bytes() for path in cache.glob("*/*")}


@pytest.mark.parametrize(
    ("family", "settings", "window"),
    [("bert", {}, 4), ("deberta-v2", DEBERTA, None), ("modernbert", MODERNBERT, None)],
)
def test_the_top_goes_on_from_the_states_alone(family, settings, window, tmp_path):
    helpers.save_tiny_model(tmp_path, family, **settings)
    _, spec, params = helpers.load_transformer(tmp_path)
    tokens, whole = (
        helpers.packed(helpers.random_texts([9, 3, 6])),
        dataclasses.replace(spec, window=window),
    )
    top = dataclasses.replace(whole, compute=Compute(frozen_layers=1)).build()

    @jax.jit
    def both(params):
        states = top.apply({"params": params}, tokens, method="frozen_states")
        ruined = params | {"layer_0": jax.tree.map(lambda v: v * np.nan, params["layer_0"])}
        resumed = top.apply({"params": ruined}, tokens.replace(states=states))
        return states, resumed, whole.build().apply({"params": params}, tokens)

    states, resumed, expected = both(params)
    assert states.shape[-1] == spec.frozen_state_size(1)
    np.testing.assert_allclose(resumed, expected, atol=1e-5)


def test_the_cache_changes_no_loss_and_serves_the_next_run(flags, cache, monkeypatch):
    trainer = read(flags := flags | {"train.accumulation_steps": 2})
    plain, cached = (run_steps(t, 4)[1] for t in [make_trainer(flags), trainer])
    np.testing.assert_allclose(cached, plain, atol=1e-5)

    stored = files(cache)
    for path, damage in zip(sorted(stored)[::9], [b"", bytes(900), None] * 99, strict=False):
        path.unlink() if damage is None else path.write_bytes(damage)
    trainer._prefetched._coming.clear()
    np.testing.assert_allclose(run_steps(trainer, 4)[1], plain, atol=1e-5)
    assert files(cache).keys() == stored.keys() and cache.stat().st_mode & 0o077 == 0

    monkeypatch.setattr(frozen_states, "_states", pytest.fail)
    read(flags | {"method": "scl_memory", "seed": 1, "encoder.pooling": "mean"})
    monkeypatch.setattr(
        frozen_states.FrozenStates, "_stored", lambda _, ids: np.zeros((len(ids), 16))
    )
    trainer._prefetched._coming.clear()
    assert not np.allclose(run_steps(trainer, 1)[1], plain[0], atol=1e-5), "The step reads them."


def test_other_weights_have_other_states(flags, cache, tmp_path):
    helpers.save_tiny_model(tmp_path, "bert", initializer_range=0.2)
    helpers.save_tiny_tokenizer(tmp_path)
    read(flags), read(flags | {"encoder.name": tmp_path})
    assert len([*cache.iterdir()]) == 2


def test_the_cache_keeps_its_bound_by_forgetting_the_oldest(flags, cache, caplog):
    caplog.set_level("INFO")
    read(flags)
    needed = sum(map(len, (wanted := files(cache)).values()))
    (cache / "other").mkdir()
    for age, name in enumerate(["new", "old"]):
        (path := cache / "other" / name).write_bytes(bytes(1000))
        os.utime(path, (2e9 - age, 2e9 - age))
    read(flags | {"train.state_cache_gb": (needed + 1500) / 1e9})
    assert files(cache).keys() - wanted.keys() == {cache / "other/new"}

    for path in wanted:
        path.unlink()
    read(flags | {"train.state_cache_gb": (needed - 10) / 1e9})
    assert not files(cache).keys() & wanted.keys() and "each step computes them" in caplog.text


def test_a_run_of_the_first_releases_keeps_its_dropout(flags):
    trainer = make_trainer(flags)
    setup = dataclasses.replace(trainer.setup, rules=StoredConfig.of({}).rules)
    learner = make_learner(setup, trainer.learner.model.task, trainer.encoder.spec, 1)
    assert (learner.compute.frozen_layers, trainer.learner.compute.frozen_layers) == (0, 1)
