"""Tan et al.'s cross-domain sentiment with MiniLM and 1 epoch, beside best.py. 12 runs.

    python -m mscl_jax.sweep --config=small_amazon

The learning rate is from small_rates.py. Compare the dvd runs with `mscl analyze`.
"""

from typing import Any

_METHODS: list[dict[str, Any]] = [
    {"method": ["erm", "scl_memory"]},
    {"method": "erm", "encoder.pooling": "mean", "averaging.kind": "ema", "averaging.decay": 0.97},
]


def get_sweep() -> list[dict[str, Any]]:
    return [
        {
            "config": "cd",
            **methods,
            "data.target": ["books", "dvd", "electronics", "kitchen"],
            "encoder.name": "sentence-transformers/all-MiniLM-L6-v2",
            "train.epochs": 1,
            "train.learning_rate": 1e-4,
            "train.checkpoint_every": 0,
            "train.sizes_per_doubling": 4,
        }
        for methods in _METHODS
    ]
