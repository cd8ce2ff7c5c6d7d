"""A small encoder that learns from a trained model, on labelled texts and on unlabelled ones.

    python -m mscl_jax.distil --model=TEACHER --input=FILE --unlabelled=FILE

That command fills in this config. docs/results.md has a student's scores.
"""

from mscl_jax import Config


def get_config() -> Config:
    config = Config(method="erm")
    config.data.validation_fraction = 0.1
    config.encoder.name = "sentence-transformers/all-MiniLM-L6-v2"
    config.encoder.pooling = "mean"
    config.encoder.max_length = 128
    config.encoder.tail_length = 64
    config.train.epochs = 3
    config.train.learning_rate = 1e-4
    return config
