"""The optimizer: its schedule, linear probing, layer-wise rates and restarts."""

import jax
import numpy as np
import optax
import pytest
import torch
from flax import traverse_util

from mscl_jax.config.train import TrainConfig
from mscl_jax.fitting.training.optimizer import Adam
from tests import helpers


def largest_moves(trainer, steps):
    """For each step, how far each block of the model moved."""
    state, moves = trainer.initial_state(), []
    for step in range(steps):
        before = jax.tree.map(np.array, state.params["model"])
        state, _ = trainer.step(state, step)
        moved = jax.tree.map(lambda a, b: abs(a - np.array(b)).max(), before, state.params["model"])
        blocks = {}
        for path, value in traverse_util.flatten_dict(moved).items():
            name = path[1] if path[0] == "encoder" else path[0]
            blocks[name] = max(blocks.get(name, 0), value)
        moves.append(blocks)
    return moves


def test_the_head_learns_alone_and_then_each_layer_at_its_own_rate(tiny_flags, tmp_path):
    flags = tiny_flags | {"train.probe_fraction": 0.5, "train.probe_learning_rate": 0.02}
    flags |= {"train.layer_decay": 0.5}
    moves = largest_moves(helpers.make_trainer(flags), 7)

    # A fresh Adam's first update is the rate times the gradient's sign.
    encoder = {"layer_1": 0.5, "layer_0": 0.25, "embeddings": 0.125}
    head = {"classifier": 1, "projection": 1}
    frozen = dict.fromkeys(encoder, 0)
    assert moves[0] == pytest.approx(dict.fromkeys(head, 0.02) | frozen, rel=1e-3)
    assert all(frozen.items() <= moved.items() for moved in moves[:6])
    assert moves[6] == pytest.approx({k: 3e-3 * v for k, v in (head | encoder).items()}, rel=1e-3)

    folder = helpers.assert_resumes_exactly(flags, tmp_path, stop_at=4)
    assert helpers.results(folder)["selected_step"] == 12


@pytest.mark.parametrize("skipped", [None, 4])
def test_a_restart_is_a_new_adam_even_if_its_step_overflows(skipped):
    config = TrainConfig(learning_rate=0.1, warmup_steps=0, linear_decay=False, clip_norm=0)
    ours, leaf = (
        Adam.of(config, 9, restarts=(4,)).chain(0, False),
        torch.zeros(3, requires_grad=True),
    )
    params = np.zeros(3, np.float32)
    state = ours.init(params)
    for step, gradient in enumerate(np.random.default_rng(0).normal(size=(9, 3)).astype("f")):
        if step in {0, 4}:
            theirs = torch.optim.Adam([leaf], 0.1)
        if step != skipped:
            updates, state = ours.update(gradient, state, params, step=step)
            params, leaf.grad = params + updates, torch.tensor(gradient)
            theirs.step()
    np.testing.assert_allclose(params, leaf.detach(), atol=1e-5)


def test_adam_restarts_at_the_step_where_a_penalty_takes_its_weight(encoder_flags):
    settings = {"method": "vrex", "vrex.warmup": 0.1, "train.max_steps": 30}
    settings |= {"train.warmup_steps": 0, "train.linear_decay": False}
    trainer = helpers.make_trainer(encoder_flags["word_cnn"] | settings)
    state = trainer.initial_state()
    for step in range(5):
        before = np.array(state.params["model"]["classifier"]["kernel"])
        state, metrics = trainer.step(state, step)
        assert 10 * metrics["loss/vrex"] / metrics["vrex/penalty"] == pytest.approx(
            1 if step < 3 else 10
        )
        # Only a fresh Adam moves every weight by exactly its rate.
        moved = abs(state.params["model"]["classifier"]["kernel"] - before)
        assert np.allclose(moved, 3e-3, rtol=1e-2) == (step in {0, 3})
        assert np.ptp(np.bincount(trainer.batches[step].domains[0])) <= 2


@pytest.mark.parametrize(("total", "warmup"), [(3000, 200), (600, 60), (1, 1)])
def test_the_rate_rises_then_falls_and_is_never_zero(total, warmup):
    rates = np.asarray(Adam.of(TrainConfig(), total).rate(np.arange(total)))
    np.testing.assert_allclose(rates[:warmup], np.linspace(0, 1e-5, warmup + 1)[1:], rtol=1e-5)
    np.testing.assert_allclose(
        rates[warmup:], np.linspace(1e-5, 0, total - warmup + 1)[:-1], rtol=1e-4
    )


@pytest.mark.parametrize("total", [40, 200, 260])
def test_a_warmup_that_keeps_its_length_may_outlast_the_run(total):
    rates = Adam.of(TrainConfig(shorten_warmup=False), total).rate(np.arange(total))
    expected = [(t + 1) / 200 if t < 200 else (total - t) / (total - 200) for t in range(total)]
    np.testing.assert_allclose(rates, 1e-5 * np.array(expected), rtol=1e-5)


@pytest.mark.parametrize("is_frozen", [False, True])
def test_weight_decay_is_adamws_and_spares_biases_and_frozen_weights(is_frozen):
    config = TrainConfig(
        learning_rate=0.1, warmup_steps=0, linear_decay=False, clip_norm=0, weight_decay=0.5
    )
    depths, rng = {"kernel": 0, "bias": 0, "embedding": 2}, np.random.default_rng(0)
    params = {name: rng.normal(size=3).astype("f") for name in depths}
    leaves = {name: torch.tensor(value, requires_grad=True) for name, value in params.items()}
    groups = [{"params": [leaves[name]], "weight_decay": 0.5 * (name != "bias")} for name in depths]
    theirs = torch.optim.AdamW(groups[:2] if is_frozen else groups, 0.1)
    ours = Adam.of(config, 4).chain(depths, is_frozen)
    state = ours.init(params)
    for step in range(4):
        gradients = {name: rng.normal(size=3).astype("f") for name in depths}
        updates, state = ours.update(gradients, state, params, step=step)
        params = optax.apply_updates(params, updates)
        for name, leaf in leaves.items():
            leaf.grad = torch.tensor(gradients[name])
        theirs.step()
    helpers.assert_trees_close(params, {k: v.detach().numpy() for k, v in leaves.items()}, 1e-5)
