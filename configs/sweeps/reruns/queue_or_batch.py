"""Does batch 16 with a memory of 128 do what a batch of 128 does? MiniLM on PHEME. 36 runs.

    python -m mscl_jax.sweep --config=queue_or_batch

Every run sees the same examples, and warms up over a tenth of them. The rate for batch 16 is from
small_rates.py, and grows with the square root of the batch, as is usual for Adam.
"""

from typing import Any

_ARMS: list[dict[str, Any]] = [{"method": "erm"}, {"scl.memory_size": [0, 128]}]
_RATES = {16: 1e-4, 128: 2.8e-4}


def get_sweep() -> list[dict[str, Any]]:
    return [
        {
            "config": "pheme",
            "data.target": ["ferguson", "ottawashooting"],
            **arm,
            "seed": range(3),
            "train.batch_size": batch_size,
            "train.learning_rate": rate,
            "encoder.name": "sentence-transformers/all-MiniLM-L6-v2",
            "data.train_size": 3072,
            "train.epochs": 1,
            "train.log_every": 768 // batch_size,
            "train.sizes_per_doubling": 4,
            "train.expects_accelerator": False,
        }
        for batch_size, rate in _RATES.items()
        for arm in _ARMS
    ]
