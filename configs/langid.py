"""Language identification (Li et al. 2018, Tables 1 and 2) with a byte-CNN, on your own corpora.

    python -m mscl_jax.train --config=configs/langid.py --config.data.path=FOLDER

Name your held-out domains in data.target, or leave it empty. For 5-fold cross-validation within
the sources, add --config.data.folds=5 and --config.data.fold=0 to 4. The paper has 94.4% out of
domain, on other corpora. docs/claims.md has a run on two CPU cores, with its time and scores.
"""

from mscl_jax import Config


def get_config() -> Config:
    config = Config(method="gen_dg")
    config.data.corpus = "langid"
    config.data.target = "udhr,tweets"
    config.data.validation_fraction = 0.1
    config.encoder.name = "byte_cnn"
    config.encoder.max_length = 1000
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
