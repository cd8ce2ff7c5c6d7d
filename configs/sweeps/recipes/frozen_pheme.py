"""Rumour detection by a linear head on two frozen encoders. 150 runs.

    python -m mscl_jax.sweep --config=frozen_pheme --keep=record

For each target, the sources are left out in turn to choose the learning rate. Each encoder reads
the tweets once, which takes up to seven minutes on a CPU core, and then a run takes seconds.
"""

from typing import Any


def get_sweep() -> list[dict[str, Any]]:
    events = ["charliehebdo", "ferguson", "germanwings-crash", "ottawashooting", "sydneysiege"]
    return [
        {
            "config": "pheme",
            "method": "erm",
            "encoder.name": ["FacebookAI/roberta-base", "sentence-transformers/all-MiniLM-L6-v2"],
            "data.target": target,
            "data.validation_domain": ["", *(name for name in events if name != target)],
            "train.learning_rate": [1e-3, 3e-3, 1e-2],
            "encoder.pooling": "mean",
            "encoder.dropout": 0.0,
            "model.projection_size": 0,
            "train.tuning": "frozen",
            "train.batch_size": 64,
            "train.balance": "both",
            "train.class_weights": "rumour:1.5",  # A new event's rumours look less like rumours.
            "train.eval_every": 10_000,  # The left-out source picks no checkpoint.
            "train.log_every": 10_000,
        }
        for target in events
    ]
