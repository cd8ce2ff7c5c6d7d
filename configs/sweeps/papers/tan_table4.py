"""Tan et al. 2022, Table 4: few-shot sentiment with RoBERTa-large. 60 runs.

    python -m mscl_jax.sweep --config=configs/sweeps/tan_table4.py

For accelerators. Size 0 is all the data. Each seed draws its own sample, the same for every method.
"""

from typing import Any


def get_sweep() -> list[dict[str, Any]]:
    grid = {"data.train_size": [60, 150, 300, 0], "method": ["erm", "scl", "scl_memory"]}
    return [{"config": "tan_fewshot", **grid, "seed": n, "data.sample_seed": n} for n in range(5)]
