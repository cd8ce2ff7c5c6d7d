import numpy as np
import pytest
from scipy import special

from mscl_jax.models.calibration import fit_temperature
from mscl_jax.networks.tasks.base import calibration_error
from mscl_jax.networks.tasks.single_label import SingleLabel

TASK = SingleLabel((), ())


@pytest.mark.parametrize("planted", [0.4, 3.0])
def test_a_planted_temperature_is_found_and_undone(planted):
    rng = np.random.default_rng(0)
    truth = 2 * rng.normal(size=(20_000, 4))
    labels = (truth + rng.gumbel(size=truth.shape)).argmax(axis=1)
    claimed = special.log_softmax(planted * truth, axis=1)
    temperature = fit_temperature(TASK, claimed, labels)
    assert temperature == pytest.approx(planted, rel=0.03)

    is_right = claimed.argmax(axis=1) == labels
    before, after = (
        np.exp(TASK.log_probabilities(claimed / t).max(axis=1)) for t in [1, temperature]
    )
    assert calibration_error(after, is_right) < 0.015 < 0.1 < calibration_error(before, is_right)


def test_a_few_right_answers_do_not_earn_certainty():
    claimed = np.log(np.tile([0.7, 0.3], (8, 1)))
    calibrated = np.exp(
        TASK.log_probabilities(claimed / fit_temperature(TASK, claimed, np.zeros(8, int)))
    )
    assert calibrated[0, 0] == pytest.approx(0.9, abs=1e-4)


def test_the_error_weighs_each_bins_gap_by_its_size():
    confidence, is_right = np.array([0.55, 0.55, 0.55, 1.0]), np.array([True, True, True, False])
    assert calibration_error(confidence, is_right) == pytest.approx(0.75 * 0.45 + 0.25 * 1)
