"""Language identification by naive Bayes on hashed n-grams, on your own corpora.

    python -m mscl_jax.train --config=configs/langid_ngrams.py --config.data.path=FOLDER

Name your held-out domains in data.target, or leave it empty. The model takes a byte for each
bucket and language. The sweep ngram_choices chose the n-grams, and docs/results.md has the scores.
"""

from mscl_jax import Config


def get_config() -> Config:
    config = Config(method="erm")
    config.data.corpus = "langid"
    config.data.target = "udhr,tweets"
    config.data.validation_fraction = 0.1
    config.encoder.name = "ngrams"
    config.ngrams.training = "counting"
    config.ngrams.characters = "1,4"
    config.ngrams.words = "1"
    config.ngrams.buckets = 400_000
    config.ngrams.smoothing = 0.3
    config.train.balance = "both"
    return config
