"""Labels in your own words: a frozen DeBERTa judges whether a text implies each description.

    python -m mscl_jax.train --config=configs/entailment.py --config.data.path=FILE \\
        --config.entailment.descriptions='{"bug": "Something is broken.", "idea": "It is a wish."}'

A label without a description gets one from its name. For a table with no labels, add
--config.data.label_column=none.
"""

from mscl_jax import Config


def get_config() -> Config:
    config = Config(method="erm")
    config.encoder.name = "MoritzLaurer/deberta-v3-base-zeroshot-v2.0"
    config.encoder.max_length = 256
    config.model.head = "entailment"
    config.model.projection_size = 0
    config.train.tuning = "frozen"
    config.train.epochs = 0
    config.train.batch_size = 32
    config.train.learning_rate = 1e-3
    return config
