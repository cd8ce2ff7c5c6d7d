"""Cross-domain sentiment (Tan et al. 2022, Table 1): three Amazon domains to the fourth.

    python -m mscl_jax.train --config=configs/cd.py --config.data.target=electronics

Targets: books, dvd, electronics, kitchen. The paper has 90.3% accuracy on electronics; one run
of this had 86.2% on our test split, and 88.1% on all its reviews.
The 3,000 steps need two to three hours on two CPU cores; the sweep small_amazon is shorter.
"""

from mscl_jax import Config


def get_config() -> Config:
    config = Config(method="scl_memory")
    config.data.corpus = "amazon"
    config.data.target = "electronics"
    config.encoder.name = "distilbert/distilbert-base-uncased"
    config.encoder.max_length = 180
    config.train.epochs = 10
    config.train.batch_size = 16
    config.train.learning_rate = 1e-5
    config.scl.memory_size = 128
    config.scl.temperature = 0.2
    # As the paper has them, and our defaults do not.
    config.scl.mask_copies = False  # An anchor's own queued copy is a positive.
    config.data.borrow_test_rows = True  # The sources' test rows, if any, select the model.
    return config
