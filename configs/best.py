"""The recipe for fine-tuning: plain cross-entropy, mean pooling and averaged weights.

    python -m mscl_jax.train --config=configs/best.py --config.data.path=FILE_OR_FOLDER

It did best on left-out sources in the sweep recipes; docs/results.md has the evidence and its
limits. The encoder and the budget are those of custom.py, and were not part of that comparison.
It exports whole to ONNX. Hugging Face has no classifier with mean pooling.
"""

from mscl_jax import Config


def get_config() -> Config:
    config = Config(method="erm")
    config.encoder.pooling = "mean"
    config.averaging.kind = "ema"
    config.averaging.decay = 0.97
    config.data.validation_fraction = 0.1
    config.train.epochs = 3
    config.train.learning_rate = 3e-5
    return config
