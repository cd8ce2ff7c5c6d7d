"""What is kept of a long text, and of its case, in training and in the saved model."""

import numpy as np
import pytest

import mscl_jax
from mscl_jax.data.tokenizers import ByteTokenizer
from tests import helpers

LONG = "Great " + "the " * 5000 + "poor Doll was"


@pytest.mark.parametrize(
    ("encoder", "settings", "equivalent"),
    [
        ("transformer", {"encoder.tail_length": 3}, "great " + "the " * 11 + "doll was"),
        ("word_cnn", {"encoder.tail_length": 1, "cnn.case": "keep"}, "? " + "the " * 14 + "was"),
        ("byte_cnn", {"encoder.tail_length": 10, "cnn.case": "fold"}, "great the the r doll was"),
    ],
)
def test_the_head_and_tail_are_kept_and_saved(
    encoder, settings, equivalent, encoder_flags, tmp_path
):
    trainer = helpers.make_trainer(encoder_flags[encoder] | settings)
    tokenizer = trainer.encoder.tokenizer
    assert tokenizer.share_truncated([LONG, equivalent]) == 0.5
    np.testing.assert_array_equal(*np.split(tokenizer.encode([LONG, equivalent]).ids, 2))

    params = trainer.initial_state().params["model"]
    trainer.bundle(params).save(tmp_path / "model")
    vectors = mscl_jax.load(tmp_path).embed([LONG, equivalent, LONG[:999]])
    np.testing.assert_allclose(vectors[0], vectors[1], atol=1e-6)
    assert abs(vectors[0] - vectors[2]).max() > 1e-4


def test_a_tokenizer_remembers_only_so_many_texts(monkeypatch):
    monkeypatch.setattr("mscl_jax.data.tokenizers.MOST_REMEMBERED", 2)
    tokenizer = ByteTokenizer(9)
    tokenizer.remember()
    for texts in [["a", "bc", "d", "a"], ["ef", "bc", "d"]]:
        assert bytes(tokenizer.encode(texts).ids.tolist()) == "".join(texts).encode()
    assert len(tokenizer._known) == 2
