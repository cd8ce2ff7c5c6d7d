"""The word-CNN's words, and their pretrained vectors."""

import pytest

from mscl_jax.core.errors import UserError
from mscl_jax.data.tokenizers import VocabularyTokenizer
from mscl_jax.encoders.word_vectors import load_embedding
from tests.helpers import make_trainer


def test_the_vocabulary_holds_the_commonest_source_words(encoder_flags):
    tokenizer = VocabularyTokenizer.of_words(["B b b, a a, c"], 4, True, 3)
    assert tokenizer.vocabulary() == {"[UNK]": 0, "b": 1, ",": 2, "a": 3}
    assert tokenizer.encode(["A c\ud83d b", ""]).ids.tolist() == [3, 0, 0]

    vocabulary = make_trainer(encoder_flags["word_cnn"]).encoder.tokenizer.vocabulary()
    assert "novel" in vocabulary
    assert "doll" not in vocabulary


def test_word_vectors_start_every_encoder(encoder_flags, tmp_path):
    path = tmp_path / "vectors.txt"
    path.write_text("5 2\nGreat 9 9\ngreat 1 2 \nGREAT 8 8\ngreat day 7 7\nAwful 3 4\n")
    settings = {"method": "cond", "cnn.word_vectors": path, "cnn.embedding_size": 2}
    trainer = make_trainer(encoder_flags["word_cnn"] | settings)
    params, vocabulary = (
        trainer.initial_state().params["model"],
        trainer.encoder.tokenizer.vocabulary(),
    )
    for table in [params["shared"]["embedding"], *params["private"]["copies"]["embedding"]]:
        assert table[vocabulary["great"]].tolist() == [1, 2]
        assert table[vocabulary["awful"]].tolist() == [3, 4]
    with pytest.raises(UserError, match="line 2: a vector of 2 numbers"):
        load_embedding(path, vocabulary, size=300)


def test_a_vocabulary_that_keeps_case_gets_each_spellings_own_vector(tmp_path):
    path = tmp_path / "vectors.txt"
    path.write_text("us 1 1\nUS 2 2\nUs 3 3\nparis 4 4\n")
    embedding = load_embedding(path, {"US": 0, "us": 1, "Paris": 2}, size=2)
    assert embedding.tolist() == [[2, 2], [1, 1], [4, 4]]
