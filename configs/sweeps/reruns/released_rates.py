"""Fixes the released head's learning rate on PHEME, as small_rates.py does the paper's. 3 runs.

    python -m mscl_jax.sweep --config=released_rates

No run scores a target.
"""

from typing import Any


def get_sweep() -> dict[str, Any]:
    return {
        "config": "pheme",
        "method": "erm",
        "model.head": "released",
        "encoder.name": "sentence-transformers/all-MiniLM-L6-v2",
        "data.sources": "charliehebdo,ferguson,germanwings-crash,sydneysiege",
        "data.target": "",
        "train.epochs": 1,
        "train.learning_rate": [1e-4, 3e-4, 3e-5],
        "train.eval_every": 1000,  # Only the last step is validated.
        "train.checkpoint_every": 0,
        "train.sizes_per_doubling": 4,
    }
