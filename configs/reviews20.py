"""Sentiment with a word-CNN (Li et al. 2018, Table 3): sixteen Amazon domains to four others.

    python -m mscl_jax.train --config=configs/reviews20.py

The download is 1.5 GB. The paper has 80.2, 82.4, 87.3 and 87.8% on books, dvd, electronics and
kitchen. This config has not been run on the real archive.
"""

from mscl_jax import Config


def get_config() -> Config:
    config = Config(method="gen_dg")
    config.data.corpus = "amazon20"
    config.data.target = "books,dvd,electronics,kitchen"
    config.data.validation_fraction = 0.1
    config.encoder.name = "word_cnn"
    config.encoder.max_length = 256
    config.encoder.dropout = 0.5
    config.model.projection_size = 0
    config.domain.adversarial_weight = 1e-3
    config.train.batch_size = 32
    config.train.learning_rate = 1e-4
    config.train.warmup_steps = 0
    config.train.linear_decay = False
    config.train.clip_norm = 0.0
    config.train.log_every = 100
    config.train.sizes_per_doubling = 4
    return config
