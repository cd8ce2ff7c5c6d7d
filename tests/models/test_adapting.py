import json

import numpy as np
import pytest

import mscl_jax
from mscl_jax.models import streaming
from mscl_jax.models.label_shift import estimate_shift, profile_of
from mscl_jax.networks.tasks.single_label import SingleLabel
from tests import helpers
from tests.helpers import command

TASK = SingleLabel(("a", "b", "c"), ())


def answers(shares, offset=(0, 0, 0)):
    """Of the best classifier for three equally common Gaussian classes."""
    rng = np.random.default_rng(0)
    labels = rng.choice(3, 5000, p=shares)
    points = 3 * np.eye(3)[labels] + rng.normal(size=(5000, 3))
    return TASK.log_probabilities(3 * points + offset), labels


@pytest.mark.parametrize("shares", [[1 / 3] * 3, [0.8, 0.15, 0.05]])
@pytest.mark.parametrize("offset", [(0, 0, 0), (-4, 3, 0)])
def test_an_offset_and_new_shares_are_told_apart(shares, offset):
    profile = profile_of(TASK, *answers([1 / 3] * 3))
    predicted, labels = answers(shares, offset)
    shift, found = estimate_shift(TASK, profile, predicted)
    # Only part of an offset is removed, and beside new shares the rest passes for a change in them.
    share_error, shortfall = (0.07, 0.035) if any(offset) and np.ptp(shares) else (0.04, 0.015)
    np.testing.assert_allclose(found, shares, atol=share_error if any(offset) else 0.025)
    best, plain, adapted = (
        (logits.argmax(axis=1) == labels).mean()
        for logits in [predicted - offset + np.log(shares), predicted, predicted + shift]
    )
    assert adapted - plain > 0.5 * (best - plain) - 0.002
    assert adapted > best - shortfall


@pytest.mark.parametrize("tilt", [(0, 0, 0), (1, 0, -0.5)])
def test_a_weak_model_that_class_weights_tilt_is_left_alone_on_its_own_sources(tilt):
    rng = np.random.default_rng(0)
    labels = rng.choice(3, 5000, p=(shares := [0.2, 0.5, 0.3]))
    points = np.eye(3)[labels] + rng.normal(size=(5000, 3))
    predicted = TASK.log_probabilities(points + np.log(shares) + tilt)
    shift, found = estimate_shift(TASK, profile_of(TASK, predicted, labels), predicted)
    np.testing.assert_allclose(found, shares, atol=0.02)
    assert np.ptp(shift) < 0.02


def test_the_commands_adapt_to_the_whole_file_and_say_so(tmp_path, capsys, monkeypatch):
    rows = helpers.toy_rows()
    frame = {"text": [f"{t} drill" * (c == "bad") or t for t, c, _ in rows]}
    frame["label"] = [label for _, label, _ in rows]
    settings = {"encoder.name": "ngrams", "method": "erm", "ngrams.training": "svm"}
    model = mscl_jax.fit("custom", frame, settings=settings)
    model.save(folder := tmp_path / "model")
    # In the new domain, every text has the word that came with bad ones.
    new = [[f"{text} drill " + "drill " * 5, label, "new"] for text, label, _ in rows]
    table = helpers.write_csv(tmp_path / "new.csv", sorted(new, key=lambda row: row[1]))

    def evaluate(*flags):
        assert command("evaluate", f"--model={folder}", f"--input={table}", "--json", *flags) == 0
        return json.loads(capsys.readouterr().out)

    plain, adapted = evaluate(), evaluate("--adapt")
    assert plain["accuracy"] + 0.15 < adapted["accuracy"]
    assert adapted["saw_target_text"] and "saw_target_text" not in plain

    monkeypatch.setattr(streaming, "_CHUNK_ROWS", 60)
    flags = [f"--model={folder}", f"--input={table}", f"--output={tmp_path}/out.csv", "--adapt"]
    assert command("predict", *flags) == 0
    written = helpers.read_csv(tmp_path / "out.csv")
    assert helpers.log_loss(written) == pytest.approx(adapted["loss"], abs=1e-3)
    texts = [row["text"] for row in written]
    assert model.predict(texts, adapt=True) == [row["prediction"] for row in written]
    assert model.predict(texts[:9], adapt=True) == model.predict(texts[:9])

    description = json.loads((folder / "model.json").read_text())
    del description["profile"]
    (folder / "model.json").write_text(json.dumps(description))
    assert command("predict", *flags) == 2
    assert "mscl update" in capsys.readouterr().err
