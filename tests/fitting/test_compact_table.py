"""Training the embeddings that occur, against training the whole table."""

import json

import numpy as np
import pytest
import safetensors.numpy

from tests import helpers

WHOLE = {"train.compact_embeddings": False}


@pytest.fixture(scope="module")
def flags(tiny_flags, tmp_path_factory):
    """The texts' words are spread over a table of 1,000 rows."""
    folder = tmp_path_factory.mktemp("sparse_vocabulary")
    helpers.save_tiny_model(folder, "bert", num_hidden_layers=1, vocab_size=1000)
    helpers.save_tiny_tokenizer(folder)
    words = (folder / "vocab.txt").read_text().split()
    spread = [entry for word in words for entry in [word, *(f"{word}#{n}" for n in range(20))]]
    (folder / "vocab.txt").write_text("\n".join(spread))
    return tiny_flags | {"encoder.name": folder, "method": "erm"}


def are_compact(folder):
    paths = folder.glob("checkpoints/*/record/*.json")
    return {bool(json.loads(path.read_text())["table"]) for path in paths}


@pytest.mark.parametrize(
    "settings",
    [
        {"train.weight_decay": 5.0, "averaging.kind": "ema"},
        pytest.param({"method": "cond_d", "train.layer_decay": 0.5}, marks=pytest.mark.slow),
    ],
)
def test_it_gives_the_model_that_the_whole_table_does(settings, flags, tmp_path):
    models = []
    for name, choice in {"compact": {}, "whole": WHOLE}.items():
        assert helpers.train(tmp_path / name, flags | settings | choice) == 0
        models.append(safetensors.numpy.load_file(tmp_path / name / "model/model.safetensors"))
    assert are_compact(tmp_path / "compact") == {True}
    assert are_compact(tmp_path / "whole") == {False}
    # Softmax ignores the keys' bias, so Adam moves it by rounding errors alone.
    helpers.assert_trees_close(
        *({k: v for k, v in model.items() if "key/bias" not in k} for model in models), atol=2e-5
    )
    # Only the target's texts hold the word "toys".
    ours, theirs = (helpers.results(tmp_path / n)["targets"]["toys"] for n in ["compact", "whole"])
    assert ours["loss"] == pytest.approx(theirs["loss"], abs=1e-5)


def test_rows_left_out_keep_their_very_bits_and_a_run_resumes_exactly(flags, tmp_path):
    resumed = helpers.assert_resumes_exactly(flags, tmp_path, stop_at=8)
    trainer = helpers.make_trainer(flags)
    trained = trainer.compiled.abstract_state.params["model"]["encoder"]["embeddings"]["words"]
    assert trained["embedding"].shape == (256, 16)
    before = trainer.encoder.load_params()["embeddings"]["words"]["embedding"]
    saved = safetensors.numpy.load_file(resumed / "model/model.safetensors")
    has_moved = (saved["encoder/embeddings/words/embedding"] != before).any(axis=1)
    np.testing.assert_array_equal(np.flatnonzero(has_moved), np.unique(trainer.batches.encoded.ids))


def test_a_run_begun_with_the_whole_table_resumes_with_it(flags, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        helpers.interrupt_at(patch, 8)
        assert helpers.train(tmp_path, flags | WHOLE) == 130
    record = json.loads((tmp_path / "config.json").read_text())
    del record["config"]["train"]["compact_embeddings"], record["commit"]  # As first released.
    (tmp_path / "config.json").write_text(json.dumps(record))
    assert helpers.train(tmp_path, flags) == 0
    assert are_compact(tmp_path) == {False}
