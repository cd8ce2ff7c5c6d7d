"""Tan et al. 2022, Table 3: across languages, and across languages and products. 540 runs.

    python -m mscl_jax.sweep --config=configs/sweeps/tan_table3.py

For accelerators. The paper's SCL row is left out: in its batches of two the loss is always 0, so
that row is erm again. A batch of two keeps at most two devices busy, so each run should get one.
On GPUs that is the default. On TPUs, rent single-chip VMs, and give each a --shard.
"""

from typing import Any

_TARGETS = [
    f"{language}/{product}"
    for language in ["de", "fr", "jp"]
    for product in ["books", "dvd", "music"]
]
_METHODS: list[dict[str, Any]] = [
    {"method": ["erm", "intra", "adv"]},
    {"method": "scl_memory", "scl.memory_size": [64, 128, 256]},
]


def get_sweep() -> list[dict[str, Any]]:
    return [
        {"config": config, **methods, "data.target": _TARGETS, "seed": range(5)}
        for config in ["cl", "clcd"]
        for methods in _METHODS
    ]
