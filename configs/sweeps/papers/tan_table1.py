"""Tan et al. 2022, Table 1: cross-domain sentiment and rumour detection. 810 runs.

    python -m mscl_jax.sweep --config=configs/sweeps/tan_table1.py

For accelerators. The paper ran RoBERTa-large's moe on four V100s: see `mscl plan`.
"""

from typing import Any

_TARGETS = {
    "cd": ["dvd", "electronics", "kitchen", "books"],
    "pheme": ["charliehebdo", "ferguson", "germanwings-crash", "ottawashooting", "sydneysiege"],
}
_METHODS: list[dict[str, Any]] = [
    {"method": ["erm", "mmd", "moe", "intra", "adv", "scl"]},
    {"method": "scl_memory", "scl.memory_size": [64, 128, 256]},
]


def get_sweep() -> list[dict[str, Any]]:
    return [
        {
            "config": config,
            "encoder.name": encoder,
            **methods,
            "data.target": targets,
            "seed": range(5),
        }
        for config, targets in _TARGETS.items()
        for encoder in ["distilbert/distilbert-base-uncased", "FacebookAI/roberta-large"]
        for methods in _METHODS
    ]
