"""A first run, on a small model-written sample of reviews. Its scores are not results.

    python -m mscl_jax.train --config=configs/quickstart.py

Under a minute on two CPU cores. Expect about 90% on the held-out domain; chance is 50%.
"""

from mscl_jax import Config


def get_config() -> Config:
    config = Config(method="scl_memory")
    config.data.corpus = "sample"
    config.data.target = "hotels"
    config.encoder.name = "sentence-transformers/all-MiniLM-L6-v2"
    config.encoder.max_length = 64
    config.train.epochs = 6
    config.train.learning_rate = 1e-4
    config.train.sizes_per_doubling = 2  # A run this short spends more on compiling than padding.
    config.scl.memory_size = 64
    return config
