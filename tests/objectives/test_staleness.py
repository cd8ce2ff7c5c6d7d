"""The queue's age and drift, the momentum encoder and the queue's warm-up."""

import jax
import numpy as np
import optax
import pytest

from tests import helpers
from tests.helpers import assert_trees_close, logged, make_trainer, microbatch


@pytest.fixture(scope="module")
def flags(encoder_flags):
    settings = {"encoder.dropout": 0, "scl.track_drift": True, "train.log_every": 1}
    return encoder_flags["word_cnn"] | settings | {"scl.memory_size": 40}


def features(trainer, params, step):
    batch = microbatch(trainer, step)
    apply = jax.jit(trainer.learner.model.apply)
    return np.asarray(apply({"params": params}, batch.tokens, batch.domains).features)


def test_age_contrasts_and_drift_match_a_plain_replay(flags, tmp_path):
    flags = flags | {"augment.crop_probability": 0.5, "train.learning_rate": 0.05}
    assert helpers.train(tmp_path, flags) == 0
    rows = logged(tmp_path)
    assert [row["contrastive/contrast_size"] for row in rows[:5]] == [15, 31, 47, 55, 55]
    ages = [row["contrastive/queue_age"] for row in rows[:5]]
    assert ages == pytest.approx([0, 1, 1.5, 1.8, 1.8])

    trainer = make_trainer(flags)
    state, _ = helpers.run_steps(trainer, 6)
    now = np.concatenate([features(trainer, state.params["model"], step) for step in [3, 4, 5]])
    distances = optax.cosine_distance(now[-40:], state.objective_states["contrastive"].features)
    distances = np.asarray(distances)
    drifts = [rows[5][f"contrastive/{name}_drift"] for name in ["queue", "newest"]]
    assert drifts == pytest.approx([distances.mean(), distances[-16:].mean()], abs=1e-4)
    assert drifts[0] > drifts[1] > 1e-3


def test_a_moving_average_of_the_model_fills_the_queue(flags):
    trainer = make_trainer(flags | {"scl.momentum": 0.75, "train.learning_rate": 0.05})
    state = trainer.initial_state()
    average = jax.tree.map(np.array, state.params["model"])
    for step in range(4):
        expected = features(trainer, average, step)
        state, _ = trainer.step(state, step)
        assert_trees_close(state.objective_states["contrastive"].features[-16:], expected, 1e-5)
        average = jax.tree.map(
            lambda a, p: 0.75 * a + 0.25 * np.array(p), average, state.params["model"]
        )


def test_the_queue_waits_for_its_warm_up_and_both_resume_exactly(flags, tmp_path):
    flags = flags | {"scl.memory_warmup": 0.25, "scl.momentum": 0.75, "encoder.dropout": 0.1}
    rows = logged(helpers.assert_resumes_exactly(flags, tmp_path, stop_at=7))
    assert [row["contrastive/contrast_size"] for row in rows[:6]] == [15, 15, 15, 15, 31, 47]
