import chex
import jax
import numpy as np
import pytest
import torch
import transformers

from mscl_jax.fitting.training import step as step_module
from tests.helpers import assert_trees_close, make_trainer, microbatch, padded, run_steps, unpacked
from tests.helpers.plain_forms import looped_loss


@pytest.fixture(scope="module")
def exact(tiny_flags):
    return tiny_flags | {"encoder.dropout": 0, "train.learning_rate": 1e-3, "train.max_steps": 20}


def test_device_count_changes_neither_the_losses_nor_the_queue(exact):
    # 10 rows leave 8 devices with padding, and each epoch ends in a short microbatch.
    settings = exact | {
        "train.batch_size": 10,
        "train.accumulation_steps": 2,
        "scl.memory_size": 25,
    }
    expected_state, expected_losses = run_steps(make_trainer(settings, devices=1), 20)
    assert expected_state.objective_states["contrastive"].valid.all()
    for devices in [2, 8]:
        state, losses = run_steps(make_trainer(settings, devices), 20)
        assert len(state.step.sharding.device_set) == devices
        np.testing.assert_allclose(losses, expected_losses, atol=1e-5, rtol=0)
        assert_trees_close(state.objective_states, expected_state.objective_states, atol=1e-5)


def test_accumulation_equals_a_larger_batch_for_cross_entropy(exact):
    # The third update has 16 of its 40 rows: one short microbatch and two empty ones.
    whole = exact | {"method": "erm", "train.batch_size": 40}
    parts = whole | {"train.batch_size": 10, "train.accumulation_steps": 4}
    losses = [run_steps(make_trainer(settings), 7)[1] for settings in [whole, parts]]
    np.testing.assert_allclose(*losses, atol=1e-5, rtol=0)


def test_whole_updates_match_a_pytorch_loop(exact, tiny_bert):
    settings = {"train.batch_size": 6, "train.accumulation_steps": 2, "train.clip_norm": 0.5}
    trainer = make_trainer(exact | settings)
    start = jax.device_get(trainer.initial_state().params["model"])
    head = jax.tree.map(
        lambda value: torch.tensor(value, requires_grad=True),
        {"classifier": start["classifier"], **start["projection"]},
    )
    encoder = transformers.AutoModel.from_pretrained(tiny_bert).eval()
    parameters = [*encoder.parameters(), *jax.tree.leaves(head)]
    optimizer = torch.optim.Adam(parameters)
    memory, memory_labels, expected = torch.zeros(0, 8), [], []

    for step, rate in enumerate([0.5, 1, 1, 17 / 18, 16 / 18, 15 / 18]):
        expected.append(0)
        for index in range(2):
            batch = microbatch(trainer, step, index)
            ids, mask = map(torch.tensor, padded(unpacked(batch.tokens), 0))
            first = encoder(ids, mask).last_hidden_state[:, 0]
            z = (first @ head["dense"]["kernel"] + head["dense"]["bias"]).tanh()
            z = torch.layer_norm(z, [8], head["norm"]["scale"], head["norm"]["bias"])
            logits = z @ head["classifier"]["kernel"] + head["classifier"]["bias"]
            loss = torch.nn.functional.cross_entropy(logits, torch.tensor(batch.labels).long())
            loss += 0.2 * looped_loss(z, batch.labels, memory, memory_labels, 0.2, len(memory) > 0)
            (loss / 2).backward()
            expected[-1] += loss.item() / 2
            memory = torch.cat([memory, z.detach()])[-20:]
            memory_labels = [*memory_labels, *batch.labels][-20:]
        torch.nn.utils.clip_grad_norm_(parameters, 0.5)
        optimizer.param_groups[0]["lr"] = 1e-3 * rate
        optimizer.step()
        optimizer.zero_grad()

    state, losses = run_steps(trainer, 6)
    np.testing.assert_allclose(losses, expected, atol=1e-5, rtol=0)
    np.testing.assert_allclose(state.objective_states["contrastive"].features, memory, atol=1e-4)


def test_mixed_lengths_compile_few_steps_and_the_state_is_donated(exact, monkeypatch):
    chex.clear_trace_counter()
    monkeypatch.setattr(
        step_module, "train_step", chex.assert_max_traces(step_module.train_step, 2)
    )
    trainer = make_trainer(exact | {"method": "scl", "train.sizes_per_doubling": 8})
    assert len({int(trainer.batches[step].tokens.lengths.sum()) for step in range(20)}) > 10
    state, _ = run_steps(trainer, 20)
    trainer.step(state, 20)
    assert all(leaf.is_deleted() for leaf in jax.tree.leaves(state))


def test_dropout_differs_from_step_to_step(tiny_flags):
    trainer = make_trainer(tiny_flags)

    def loss_of_first_batch(step):
        state = trainer.initial_state()
        return float(trainer.step(state.replace(step=state.step + step), 0)[1]["loss"])

    assert loss_of_first_batch(0) == loss_of_first_batch(0) != loss_of_first_batch(1)
