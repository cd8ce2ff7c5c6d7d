"""Tan et al.'s rumour detection with MiniLM and 2 epochs, beside gen_dg and best.py. 70 runs.

    python -m mscl_jax.sweep --config=small_pheme

A run takes about six minutes on one CPU core. The learning rate is from small_rates.py.
"""

from typing import Any

_METHODS: list[dict[str, Any]] = [
    {"seed": range(3), "method": ["erm", "scl", "scl_memory"]},
    {"method": ["intra", "mmd", "adv", "gen_dg"]},
    {"method": "erm", "encoder.pooling": "mean", "averaging.kind": "ema", "averaging.decay": 0.97},
]


def get_sweep() -> list[dict[str, Any]]:
    events = ["charliehebdo", "ferguson", "germanwings-crash", "ottawashooting", "sydneysiege"]
    return [
        {
            "config": "pheme",
            **methods,
            "data.target": events,
            "encoder.name": "sentence-transformers/all-MiniLM-L6-v2",
            "train.epochs": 2,
            "train.learning_rate": 1e-4,
            "train.checkpoint_every": 0,
            "train.sizes_per_doubling": 4,
        }
        for methods in _METHODS
    ]
