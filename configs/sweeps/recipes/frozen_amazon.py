"""A cloze on frozen RoBERTa-base, trained on all the source reviews. 64 runs.

    python -m mscl_jax.sweep --config=frozen_amazon --keep=record

For each target, the sources are left out in turn to choose the length and the learning rate.
Reading the reviews takes about an hour on a CPU core, and then a run takes seconds.
"""

from typing import Any


def get_sweep() -> list[dict[str, Any]]:
    products = ["books", "dvd", "electronics", "kitchen"]
    return [
        {
            "config": "few_shot",
            "data.corpus": "amazon",
            "data.target": target,
            "data.validation_domain": ["", *(name for name in products if name != target)],
            "train.learning_rate": [2e-4, 1e-3],
            "encoder.max_length": length,
            "encoder.tail_length": tail,
            "encoder.dropout": 0.0,
            "cloze.words": "positive:great|good|excellent,negative:terrible|bad|awful",
            "train.epochs": 5,
            "train.eval_every": 10_000,  # The left-out source picks no checkpoint.
            "train.log_every": 10_000,
        }
        for length, tail in [(256, 164), (512, 335)]
        for target in products
    ]
