import json
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from mscl_jax.core.types import Batch, Outputs
from mscl_jax.objectives.supcon import DetachBatch, SupCon
from mscl_jax.ops.queue import empty_queue, enqueue
from tests.helpers.plain_forms import looped_loss

CASES = json.loads((Path(__file__).parents[1] / "fixtures/supcon_reference.json").read_text())[
    "cases"
]


@jax.jit
def loss_and_gradient(objective, queue, features, labels, mask):
    def loss(features):
        return objective(None, queue, Outputs(None, features), Batch(None, labels, None, mask), 0)[
            0
        ]

    return jax.value_and_grad(loss)(features)


def filled_queue(size, features, labels):
    queue = empty_queue(size, features=np.zeros(4), labels=0)
    return enqueue(queue, np.ones(len(labels), bool), features=features, labels=labels)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
@pytest.mark.parametrize("padding", [0, 3])
def test_matches_the_authors_code(case, padding):
    real = len(case["labels"])
    features = np.pad(case["features"], [(0, padding), (0, 0)], constant_values=7.0)
    labels, mask = np.pad(case["labels"], (0, padding)), np.arange(real + padding) < real
    memory = np.reshape(case["memory_features"], (-1, 4)), np.array(case["memory_labels"], int)
    size = len(memory[1]) + padding
    queue = filled_queue(size, *memory) if size else None

    objective = SupCon(temperature=case["temperature"], memory_size=size)
    loss, gradient = loss_and_gradient(objective, queue, features, labels, mask)

    np.testing.assert_allclose(loss, case["loss"], atol=1e-5)
    np.testing.assert_allclose(gradient[:real], case["feature_gradients"], atol=1e-5)
    assert not gradient[real:].any()


@pytest.mark.parametrize(
    ("option", "queued", "detached"),
    [("always", 0, True), ("never", 5, False), ("with_memory", 0, False), ("with_memory", 5, True)],
)
@pytest.mark.parametrize("scaled", [True, False])
def test_memory_detaching_and_scaling_are_separate_options(option, queued, detached, scaled):
    rng = np.random.default_rng(0)
    features, labels = rng.normal(size=(6, 4)), rng.integers(3, size=6)
    memory, memory_labels = rng.normal(size=(queued, 4)), rng.integers(3, size=queued)
    leaf = torch.tensor(features, requires_grad=True)
    expected = looped_loss(leaf, labels, torch.tensor(memory), memory_labels, 0.05, detached)
    expected = expected * (0.05 if scaled else 1)
    expected.backward()

    objective = SupCon(1.0, 0.05, 8, DetachBatch(option), scaled)
    queue = filled_queue(8, memory, memory_labels)
    loss, gradient = loss_and_gradient(objective, queue, features, labels, np.ones(6, bool))

    np.testing.assert_allclose(loss, expected.item(), rtol=1e-5)
    np.testing.assert_allclose(gradient, leaf.grad, atol=1e-5)


@pytest.mark.parametrize("mask", [[1, 1, 1], [1, 0, 0], [0, 0, 0]])
def test_without_positives_the_loss_and_gradient_are_zero(mask):
    features = jnp.array([[1.0, 2, 3, 4], [0, 0, 0, 0], [4, 3, 2, 1]])
    loss, gradient = loss_and_gradient(SupCon(), None, features, np.arange(3), np.array(mask, bool))
    assert loss == 0
    np.testing.assert_array_equal(gradient, 0)


@pytest.mark.parametrize("size", [0, 1, 5, 16, 128])
@given(seed=st.integers(0, 999), real_share=st.sampled_from([0.1, 0.7, 1.0]))
def test_the_queue_behaves_as_a_list(size, seed, real_share):
    rng, queue, model = (
        np.random.default_rng(seed),
        empty_queue(size, features=np.zeros(2), labels=0),
        [],
    )
    for _ in range(14):
        features, labels = rng.normal(size=(16, 2)).astype(np.float32), rng.integers(9, size=16)
        mask = rng.random(16) < real_share
        queue = jax.jit(enqueue)(queue, mask, features=features, labels=labels)
        model += zip(features[mask].tolist(), labels[mask].tolist(), strict=True)
        model = model[max(len(model) - size, 0) :]

        held = jax.device_get(queue)
        rows = zip(
            held.features[held.valid].tolist(), held.labels[held.valid].tolist(), strict=True
        )
        assert list(rows) == model
        assert held.features.shape == (size, 2)


def test_a_zero_vector_gets_no_gradient():
    # A fresh CNN gives one for an empty text.
    features = jnp.array([[0.0, 0, 0, 0], [1, 2, 3, 4], [4, 3, 2, 1]])
    _, gradient = loss_and_gradient(SupCon(), None, features, np.array([0, 0, 1]), np.ones(3, bool))
    np.testing.assert_array_equal(gradient[0], 0)


def test_queued_features_carry_no_gradient():
    gradient = jax.grad(lambda f: filled_queue(4, f, np.zeros(2, int)).features.sum())
    np.testing.assert_array_equal(gradient(jnp.ones((2, 4))), 0)
