"""Tan et al. 2022, Figure 4: the temperature, on the transfer that the paper tuned on. 60 runs.

    python -m mscl_jax.sweep --config=configs/sweeps/tan_temperature.py

The paper's loss is multiplied by the temperature, so its curve also varies the loss's weight. A
second curve holds the weight at the 0.2 of the default temperature.
"""

from typing import Any


def get_sweep() -> list[dict[str, Any]]:
    grid = {
        "config": "cd",
        "encoder.name": "FacebookAI/roberta-large",
        "data.target": "books",
        "scl.temperature": [0.1, 0.2, 0.5, 0.7, 0.8, 1.0],
        "seed": range(5),
    }
    return [grid, grid | {"scl.scale_by_temperature": False, "scl.weight": 0.2}]
