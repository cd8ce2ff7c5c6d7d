"""memory_vs_batch.py cut down to MiniLM, 2 epochs and one seed, on ottawashooting. 15 runs.

    python -m mscl_jax.sweep --config=small_memory

The learning rate is from small_rates.py. Every run warms up over a tenth of its steps.
"""

from typing import Any

_ARMS: list[dict[str, Any]] = [{"method": "erm"}, {"scl.memory_size": [0, 64, 128, 512]}]


def get_sweep() -> list[dict[str, Any]]:
    return [
        {
            "config": "pheme",
            **arm,
            "train.batch_size": [4, 16, 64],
            "encoder.name": "sentence-transformers/all-MiniLM-L6-v2",
            "train.epochs": 2,
            "train.learning_rate": 1e-4,
            "train.checkpoint_every": 0,
            "train.log_every": 100,
            "train.sizes_per_doubling": 4,
            "scl.track_drift": True,
        }
        for arm in _ARMS
    ]
