"""Your own labelled texts: a table with text, label and, if you have them, domain columns.

    python -m mscl_jax.train --config=configs/custom.py --config.data.path=FILE_OR_FOLDER

That trains on every domain, for deployment. Add --config.data.target=DOMAIN to hold one out and
score it. These are usual fine-tuning settings; `mscl auto` chooses some for your data.
"""

from mscl_jax import Config


def get_config() -> Config:
    config = Config(method="scl_memory")
    config.data.validation_fraction = 0.1
    config.model.head = "huggingface"  # So that transformers can hold the whole classifier.
    config.train.epochs = 3
    config.train.learning_rate = 3e-5
    return config
