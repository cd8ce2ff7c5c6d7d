"""Every method, end to end, with a transformer and with a CNN."""

import numpy as np
import pytest

from mscl_jax import Config
from mscl_jax.config.methods import ADAPTING, presets
from mscl_jax.core.devices import data_mesh
from tests import helpers
from tests.helpers import assert_resumes_exactly, make_trainer, run_steps

METHODS = [name for name in presets(Config()) if name not in ADAPTING]  # See test_adaptation.py.
CNNS = ["word_cnn", "byte_cnn"]
# With the last case, these have every architecture, objective and kind of encoder.
QUICK = {"scl_memory transformer", "moe byte_cnn", "cond_d byte_cnn", "mmd word_cnn"}
CASES = [
    pytest.param(method, encoder, marks=[pytest.mark.slow] * (f"{method} {encoder}" not in QUICK))
    for index, method in enumerate(METHODS)
    for encoder in [CNNS[index % 2], "transformer"]
] + [("gen_dg+scl_memory+intra+coral+irm+vrex+group_dro", "word_cnn")]
RARE_SAVES = {"train.log_every": 1, "train.eval_every": 20, "train.checkpoint_every": 11}


@pytest.mark.parametrize(("method", "encoder"), CASES)
def test_trains_resumes_predicts_and_ignores_the_device_count(
    method, encoder, encoder_flags, tmp_path, monkeypatch
):
    # One test, so that all four checks share a compiled step. 14 rows leave 4 devices with padding.
    settings = {
        "method": method,
        "encoder.dropout": 0,
        "train.batch_size": 14,
        "train.max_steps": 20,
    }
    flags = encoder_flags[encoder] | settings | RARE_SAVES
    monkeypatch.setattr("mscl_jax.runs.running.data_mesh", lambda: data_mesh(4))
    folder = assert_resumes_exactly(flags, tmp_path, stop_at=11)

    _, losses = run_steps(make_trainer(flags, devices=1), 20)
    np.testing.assert_allclose(
        [row["loss"] for row in helpers.logged(folder)], losses, atol=1e-5, rtol=0
    )

    helpers.assert_predicts_its_target_loss(folder, flags["data.path"], tmp_path / "out.csv")


@pytest.mark.parametrize(
    ("method", "encoder"),
    [pytest.param("cond_d", "transformer", marks=pytest.mark.slow), ("moe", "byte_cnn")],
)
def test_dropout_and_augmentation_resume_exactly(method, encoder, encoder_flags, tmp_path):
    augmentation = {"augment.crop_probability": 0.5, "augment.case_probability": 0.5}
    flags = encoder_flags[encoder] | augmentation | RARE_SAVES | {"method": method}
    assert_resumes_exactly(flags, tmp_path, stop_at=11)
