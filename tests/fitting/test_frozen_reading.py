"""A frozen encoder's one pass for many uses, and its reading in 8 bits."""

import dataclasses
import json
import shutil

import numpy as np
import pytest
import torch
import transformers

import mscl_jax
from mscl_jax.config.loading import configure
from mscl_jax.core.devices import data_mesh
from mscl_jax.core.hardware import Chip
from mscl_jax.data.examples import Example, Examples
from mscl_jax.fitting import frozen_encoder, speeds
from mscl_jax.fitting.inputs import Inputs
from mscl_jax.fitting.setup import Setup
from mscl_jax.models import eight_bits
from mscl_jax.models.forward_pass import Vectorizer
from mscl_jax.runs.migration import StoredConfig
from tests import helpers
from tests.helpers import command, train

TEXTS = [text for text, *_ in helpers.toy_rows()[::8]]
SOLVED = {
    "method": "erm",
    "train.tuning": "frozen",
    "train.head_cost": 1,
    "model.projection_size": 0,
}
INT8 = {"train.precision": "int8"}


@pytest.fixture(scope="module")
def deep_bert(tmp_path_factory):
    folder = tmp_path_factory.mktemp("deep_bert")
    helpers.save_tiny_model(folder, "bert", num_hidden_layers=4, initializer_range=0.1)
    helpers.save_tiny_tokenizer(folder)
    return folder


@pytest.fixture
def passes(tmp_path, monkeypatch):
    """The kind of reader for each pass, from an empty cache."""
    monkeypatch.setenv("MSCL_CACHE_DIR", str(tmp_path / "cache"))
    made = []

    def note(reader, name):
        real = reader.__call__
        monkeypatch.setattr(reader, "__call__", lambda *a, **k: made.append(name) or real(*a, **k))

    note(Vectorizer, "float")
    note(eight_bits.EightBitReader, "int8")
    return made


def prepared(name, changes):
    settings = SOLVED | {"encoder.name": str(name), "encoder.max_length": 16} | changes
    setup = Setup.of(configure(mscl_jax.Config(), settings), data_mesh(1))
    return Inputs().encoder(setup, Examples.of([])), setup


def vectors(name, changes, texts=TEXTS):
    return frozen_encoder.cached(*prepared(name, changes)).vectors_of(texts)


def pytorch_vectors(name, layer, pooling):
    inputs = transformers.AutoTokenizer.from_pretrained(name)(
        TEXTS, padding=True, return_tensors="pt"
    )
    with torch.no_grad():
        model = transformers.AutoModel.from_pretrained(name).eval()
        states = model(**inputs, output_hidden_states=True).hidden_states[layer].numpy()
    mask = inputs["attention_mask"].numpy()[..., None]
    return states[:, 0] if pooling == "first" else (states * mask).sum(1) / mask.sum(1)


def test_one_pass_gives_both_poolings_at_several_depths(deep_bert, passes):
    for layer, pooling in [(4, "mean"), (4, "first"), (2, "mean"), (2, "first"), (3, "mean")]:
        found = vectors(deep_bert, {"encoder.layer": layer, "encoder.pooling": pooling})
        np.testing.assert_allclose(found, pytorch_vectors(deep_bert, layer, pooling), atol=1e-5)
        assert len(passes) == (2 if layer == 3 else 1)


def test_a_cut_modernbert_does_not_take_a_deeper_ones_states(tmp_path, passes):
    helpers.save_tiny_model(tmp_path, "modernbert", **helpers.MODERNBERT)
    helpers.save_tiny_tokenizer(tmp_path)
    transformers.BertTokenizer.from_pretrained(tmp_path).save_pretrained(tmp_path)
    vectors(tmp_path, INT8)
    vectors(tmp_path, INT8 | {"encoder.layer": 2})
    assert len(passes) == 2


def test_a_large_table_keeps_only_its_own_vectors(deep_bert, passes, tmp_path, monkeypatch):
    monkeypatch.setattr(frozen_encoder, "_MOST_SURVEYED", 5)
    vectors(deep_bert, INT8)
    vectors(deep_bert, INT8, TEXTS[:2])
    (stored,) = (tmp_path / "cache").rglob("*.vectors")
    assert stored.stat().st_size < 2 * len(TEXTS) * 16 * 4 and len(passes) == 1


@pytest.mark.parametrize("changes", [{}, {"encoder.max_length": 6, "encoder.windows": 3}])
def test_eight_bits_are_close_to_float_and_kept_apart(changes, tiny_bert, passes):
    changes = changes | {"encoder.pooling": "mean"}
    rounded, exact = vectors(tiny_bert, changes | INT8), vectors(tiny_bert, changes)
    assert 1e-4 < np.std(rounded - exact) / np.std(exact - exact.mean(0)) < 0.1
    assert passes == ["int8", "float"]


def test_an_unfaithful_rounding_gives_way_to_float(deep_bert, passes, monkeypatch, caplog):
    monkeypatch.setattr("mscl_jax.lowering.rounding._WEIGHT_LEVELS", 1)
    found = vectors(deep_bert, INT8 | {"encoder.pooling": "mean"})
    np.testing.assert_allclose(found, pytorch_vectors(deep_bert, 4, "mean"), atol=1e-5)
    assert "reads in float32" in caplog.text


def test_no_run_takes_vectors_that_failed_the_check(deep_bert, passes, monkeypatch):
    with monkeypatch.context() as patch:
        verdicts = iter([1, 0, 0, 0])  # The wanted part is judged first.
        patch.setattr(eight_bits, "agreement", lambda *_: next(verdicts))
        vectors(deep_bert, INT8 | {"encoder.pooling": "mean"})
    assert np.isfinite(vectors(deep_bert, INT8 | {"encoder.layer": 2})).all() and len(passes) == 2


def test_only_a_cpu_rounds_unasked_and_only_a_large_frozen_encoder(tiny_bert):
    encoder, setup = prepared(tiny_bert, {})
    large = dataclasses.replace(encoder.spec, layers=12, hidden_size=768, feed_forward_size=3072)
    assert setup.reads_in_int8(large) and not setup.reads_in_int8(encoder.spec)
    for change in [
        {"chip": Chip("gpu", 9.0)},
        {"rules": StoredConfig.of({}).rules},
        {"config": configure(setup.config, {"train.precision": "float32"})},
        {"config": configure(setup.config, {"train.tuning": "lora"})},
    ]:
        assert not dataclasses.replace(setup, **change).reads_in_int8(large)


def test_the_speed_of_eight_bits_is_timed(tiny_bert, monkeypatch):
    monkeypatch.setattr(speeds, "_probe_seconds", pytest.fail)
    encoder, setup = prepared(tiny_bert, INT8)
    rows = Examples.of(Example(*row) for row in helpers.toy_rows())
    assert 0 < speeds.measure(setup, encoder, rows).usual < 1


def test_a_head_is_served_as_it_was_fitted(tiny_flags, reviews, passes, tmp_path, capsys):
    run = tmp_path / "run"
    assert train(run, tiny_flags | SOLVED | INT8) == 0
    shutil.rmtree(tmp_path / "cache")
    helpers.assert_predicts_its_target_loss(run, reviews, tmp_path / "out.csv")
    served, exact = (mscl_jax.load(run, p).predict_proba(TEXTS) for p in ["auto", "float32"])
    assert 1e-4 < abs(served - exact).mean() < 0.05
    assert (
        command("export", f"--model={run}", f"--output={tmp_path}/onnx", f"--input={reviews}") == 0
    )
    assert "int8 agrees with the float model on" in capsys.readouterr().out
    np.testing.assert_allclose(
        mscl_jax.load(tmp_path / "onnx").predict_proba(TEXTS), exact, atol=1e-4
    )


def test_an_ensemble_stores_and_runs_its_backbone_once(tiny_flags, passes, tmp_path):
    readouts = [{"encoder.layer": 1}, {"encoder.pooling": "mean"}, {"encoder.max_length": 5}]
    runs = [tmp_path / f"run_{number}" for number in range(3)]
    for run, readout in zip(runs, readouts, strict=True):
        assert train(run, tiny_flags | SOLVED | readout) == 0
    passes.clear()
    assert command("ensemble", "--model", *runs, f"--output={tmp_path}/made") == 0
    assert not passes, "The runs have read these texts."

    folder = shutil.move(tmp_path / "made", tmp_path / "moved")
    each = [(run / "model/model.safetensors").stat().st_size for run in runs]
    assert sum(path.stat().st_size for path in folder.rglob("*.safetensors")) < 1.1 * max(each)
    logits = np.mean([np.log(mscl_jax.load(run).predict_proba(TEXTS)) for run in runs], axis=0)
    expected = np.exp(logits / json.loads((folder / "model.json").read_text())["temperature"])
    model = mscl_jax.load(folder)
    np.testing.assert_allclose(
        model.predict_proba(TEXTS), expected / expected.sum(1)[:, None], atol=1e-4
    )
    assert len(passes) == 1, "The first two share a pass, and the third reads other tokens."

    model.save(tmp_path / "again")
    rounded = mscl_jax.load(tmp_path / "again", "int8").predict_proba(TEXTS)
    assert 1e-5 < abs(rounded - model.predict_proba(TEXTS)).mean() < 0.05
    assert passes.count("int8") == 2
