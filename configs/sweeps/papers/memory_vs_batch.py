"""Does a memory of M stand in for a larger batch? DistilBERT on Amazon's electronics. 144 runs.

    python -m mscl_jax.sweep --config=configs/sweeps/memory_vs_batch.py

Every run sees the same examples. A batch above 64 is computed 64 at a time: set
--config.train.chunk_size to what `mscl plan` says fits. The learning rate is the same throughout,
so compare a cell with erm at its own batch size.
"""

from typing import Any

_WARMUP_EXAMPLES = 3200  # The paper's 200 steps of 16.
_LONG_MEMORIES = [128, 512]
_ARMS: list[dict[str, Any]] = [
    {"method": "erm"},
    # The paper's loss, where any memory also detaches the batch.
    {"scl.memory_size": [0, 64, 128, 256, 512]},
    # Each of those two without the other.
    {"scl.memory_size": 0, "scl.detach_batch": "always"},
    {"scl.memory_size": 128, "scl.detach_batch": "never"},
    # Two remedies for stale features.
    {"scl.memory_size": _LONG_MEMORIES, "scl.momentum": 0.99},
    {"scl.memory_size": _LONG_MEMORIES, "scl.memory_warmup": 0.1},
]


def get_sweep() -> list[dict[str, Any]]:
    return [
        {
            "config": "cd",
            "train.batch_size": batch_size,
            "train.chunk_size": 64,
            "train.warmup_steps": _WARMUP_EXAMPLES // batch_size,
            "scl.track_drift": True,
            **arm,
            "seed": range(3),
        }
        for arm in _ARMS
        for batch_size in [4, 16, 64, 256]
    ]
