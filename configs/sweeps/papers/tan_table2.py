"""Tan et al. 2022, Table 2: RoBERTa-large's memory by batch size, and with a queue. 7 runs.

    python -m mscl_jax.sweep --config=configs/sweeps/tan_table2.py

The runs are a few steps long: read the report's costs, not its scores. None saves memory, so the
large batches fail on most devices. `mscl plan` gives the same figures without training.
The paper has 10.5, 14.1 and 21.3 GB at 8, 16 and 32, estimates 121.7 at 256, and has 14.7 with M.
"""

from typing import Any


def get_sweep() -> list[dict[str, Any]]:
    common = {"config": "cd", "encoder.name": "FacebookAI/roberta-large", "train.max_steps": 50}
    return [
        {**common, "method": "scl", "train.batch_size": [8, 16, 32, 64, 128, 256]},
        {**common, "method": "scl_memory"},
    ]
