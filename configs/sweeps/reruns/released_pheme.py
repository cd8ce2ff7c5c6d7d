"""small_pheme.py's erm and scl_memory, with the released head at its own rate. 30 runs.

    python -m mscl_jax.sweep --config=released_pheme

A run takes 7 to 19 minutes on one CPU core. The learning rate is from released_rates.py.
"""

from typing import Any


def get_sweep() -> dict[str, Any]:
    events = ["charliehebdo", "ferguson", "germanwings-crash", "ottawashooting", "sydneysiege"]
    return {
        "config": "pheme",
        "seed": range(3),
        "data.target": events,
        "method": ["erm", "scl_memory"],
        "model.head": "released",
        "encoder.name": "sentence-transformers/all-MiniLM-L6-v2",
        "train.epochs": 2,
        "train.learning_rate": 3e-5,
        "train.checkpoint_every": 0,
        "train.log_every": 1000,
        "train.sizes_per_doubling": 4,
    }
