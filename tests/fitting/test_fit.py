"""Fitting needs no folder, and gives the model that a run does."""

import tempfile

import pytest

from mscl_jax.commands.flags import parse_config
from mscl_jax.data.splits import make_splits
from mscl_jax.fitting.fit import fit
from mscl_jax.reading.loading import load_examples
from tests import helpers

FROZEN = {"train.tuning": "frozen", "encoder.pooling": "mean", "encoder.layer": 1}
# So high a rate that the best step is not the last.
STEPS = {
    "train.eval_every": 2,
    "train.learning_rate": 0.3,
    "train.warmup_steps": 0,
    "train.patience": 1,
    "train.linear_decay": False,
}


@pytest.mark.parametrize(
    ("encoder", "settings"),
    [
        ("word_cnn", STEPS),
        ("transformer", FROZEN),
        (
            "transformer",
            FROZEN | {"method": "erm", "model.projection_size": 0, "train.head_cost": 1},
        ),
        ("transformer", helpers.SVM),
    ],
)
def test_each_fitter_gives_a_runs_model_and_writes_nothing(
    encoder, settings, encoder_flags, tmp_path, monkeypatch
):
    flags = encoder_flags[encoder] | settings
    config = parse_config("quickstart", helpers.as_flags(flags))
    splits = make_splits(load_examples(config.data), config.data)
    with monkeypatch.context() as patch:
        patch.chdir(tmp_path)
        patch.setattr(tempfile, "mkdtemp", None)
        model = fit(config, splits.train, splits.validation)
    assert not list(tmp_path.iterdir())

    (tmp_path / "fitted").mkdir()
    model.save(tmp_path / "fitted/model")
    assert helpers.train(tmp_path / "run", flags) == 0
    assert helpers.weights(tmp_path / "fitted") == helpers.weights(tmp_path / "run")
    results = helpers.results(tmp_path / "run")
    assert model.temperature == results["temperature"]
    assert settings is not STEPS or results["selected_step"] < results["total_steps"]
