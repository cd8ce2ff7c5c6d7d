import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from mscl_jax.networks.tasks.single_label import SingleLabel


@given(seed=st.integers(0, 999), count=st.integers(1, 40))
def test_scores_match_scikit_learn_with_absent_and_unknown_labels(seed, count):
    rng, task = np.random.default_rng(seed), SingleLabel(("a", "b", "c"), (), "b")
    truth = rng.choice(["a", "b", "new"], count).astype(object)
    probabilities = rng.dirichlet(np.ones(3), count)
    predicted, known = np.array(task.labels)[probabilities.argmax(1)], truth != "new"

    loss = None
    if known.any():
        loss = metrics.log_loss(truth[known], probabilities[known], labels=list(task.labels))
    scores = task.score(truth, np.log(probabilities))
    del scores["calibration_error"]  # scikit-learn has none.
    assert scores == pytest.approx(
        {
            "n": count,
            "positive_label": "b",
            "accuracy": metrics.accuracy_score(truth, predicted),
            "macro_f1": metrics.f1_score(truth, predicted, labels=[*set(truth)], average="macro"),
            "positive_f1": metrics.f1_score(truth == "b", predicted == "b", zero_division=0),
            "loss": loss,
        }
    )
