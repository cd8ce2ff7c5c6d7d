"""The commands, run in this process."""

import contextlib
import importlib
import io
import json

import numpy as np
import pytest

from mscl_jax.commands.runner import run_command
from tests.helpers.run_files import assert_same_run, results
from tests.helpers.toy_data import read_csv
from tests.helpers.training import as_flags, interrupt_at

# A model that is fitted in a moment, and can learn its texts by heart.
SVM = {"method": "erm", "encoder.name": "ngrams", "ngrams.training": "svm", "ngrams.buckets": 4096}


def command(name, *arguments):
    """Runs a command in this process, and returns its exit status."""
    return run_command(
        importlib.import_module(f"mscl_jax.commands.{name}").main, list(map(str, arguments))
    )


def train_arguments(folder, settings, config="quickstart"):
    return [f"--config={config}", f"--workdir={folder}", *as_flags(settings)]


def train(folder, settings, config="quickstart"):
    return command("train", *train_arguments(folder, settings, config))


def predict(model, source, output):
    return command("predict", f"--model={model}", f"--input={source}", f"--output={output}")


def evaluate(model, source, *flags):
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        assert command("evaluate", f"--model={model}", f"--input={source}", "--json", *flags) == 0
    return json.loads(printed.getvalue())


def log_loss(rows, temperature=1):
    """The cross-entropy that `predict`'s output implies for two classes, undoing a temperature."""
    confidence = np.array([float(row["confidence"]) for row in rows])
    confidence = 1 / (1 + (1 / confidence - 1) ** temperature)
    is_right = np.array([row["prediction"] == row["label"] for row in rows])
    return -np.log(np.where(is_right, confidence, 1 - confidence)).mean()


def assert_predicts_its_target_loss(folder, data, output, expected_from=None):
    """`predict` with a run's model gives the loss on toys that the run, or another, recorded."""
    assert predict(folder, data, output) == 0
    rows = [row for row in read_csv(output) if row["domain"] == "toys"]
    expected = results(expected_from or folder)["targets"]["toys"]["loss"]
    assert log_loss(rows) == pytest.approx(expected, abs=1e-4)


def assert_resumes_exactly(flags, tmp_path, stop_at, config="quickstart"):
    """Returns the folder of the run that was stopped and resumed."""
    alone, resumed = tmp_path / "alone", tmp_path / "resumed"
    assert train(alone, flags, config) == 0
    with pytest.MonkeyPatch.context() as patch:
        interrupt_at(patch, stop_at)
        assert train(resumed, flags, config) == 130
    assert list(resumed.glob("checkpoints/[0-9]*"))
    assert train(resumed, flags, config) == 0
    assert_same_run(resumed, alone)
    return resumed
