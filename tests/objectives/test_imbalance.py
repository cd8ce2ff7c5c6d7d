"""Class weights and balanced sampling."""

import jax
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.utils import compute_class_weight

from mscl_jax import Batch, Outputs, UserError
from mscl_jax.data.sampling import Balance, epoch_order
from tests import helpers


@pytest.fixture(scope="module")
def flags(encoder_flags, tmp_path_factory):
    rows = [row for at, row in enumerate(helpers.toy_rows()) if row[1] == "bad" or at % 8 == 1]
    path = helpers.write_csv(tmp_path_factory.mktemp("skewed") / "a.csv", rows)
    return encoder_flags["word_cnn"] | {"data.path": path}


@pytest.mark.parametrize("setting", ["balanced", "good: 4"])
def test_weights_match_scikit_learn_and_pytorch(setting, flags):
    risk = helpers.make_trainer(flags | {"train.class_weights": setting}).learner.objectives[0]
    weights = compute_class_weight("balanced", classes=np.arange(2), y=[0] * 48 + [1] * 12)
    logits, labels = np.random.default_rng(0).normal(size=(5, 2)), np.array([0, 1, 1, 0, 0])
    expected = torch.nn.functional.cross_entropy(
        *map(torch.tensor, [logits, labels, weights]), reduction="sum"
    )
    batch = Batch(None, labels, None, np.ones(5, bool))
    loss, _, _ = risk(None, None, Outputs(jax.numpy.asarray(logits), None), batch, 0)
    assert loss == pytest.approx(expected.item() / 5, abs=1e-6)


@pytest.mark.parametrize("setting", ["god:2", "good", "good:-1"])
def test_mistaken_weights(setting, flags):
    with pytest.raises(UserError, match="class_weights"):
        helpers.make_trainer(flags | {"train.class_weights": setting})


@given(
    pairs=st.lists(st.tuples(st.integers(0, 2), st.integers(0, 2)), min_size=1, max_size=60),
    balance=st.sampled_from(Balance),
)
def test_groups_take_turns_and_use_their_examples_evenly(pairs, balance):
    labels, domains = np.array(pairs).T
    keys = {"none": 0 * labels, "class": labels, "domain": domains, "both": 3 * domains + labels}[
        balance
    ]
    order, count = epoch_order(0, 1, balance.groups(labels, domains)), len(set(keys))
    assert len(order) == len(pairs)
    for start in range(0, len(order) - count + 1, count):
        assert set(keys[order[start : start + count]]) == set(keys)
    uses = np.bincount(order, minlength=len(pairs))
    assert all(np.ptp(uses[keys == key]) <= 1 for key in set(keys))


def test_a_balanced_and_weighted_run_resumes_exactly(flags, tmp_path):
    flags = flags | {"train.balance": "class", "train.class_weights": "good:2"}
    assert helpers.make_trainer(flags).batches[1].labels.sum() == 8
    helpers.assert_resumes_exactly(flags, tmp_path, stop_at=5)
