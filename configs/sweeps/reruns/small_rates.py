"""Fixes the learning rates of the other small_* sweeps, on source validation and for erm. 9 runs.

    python -m mscl_jax.sweep --config=small_rates

No run scores ottawashooting or electronics.
"""

from typing import Any

_PRODUCTS = "books,dvd,kitchen"
_TASKS: list[dict[str, Any]] = [
    {
        "config": "pheme",
        "data.sources": "charliehebdo,ferguson,germanwings-crash,sydneysiege",
        "train.epochs": 1,
    },
    {"config": "tan_fewshot", "data.sources": _PRODUCTS, "train.expects_accelerator": False},
    {"config": "cd", "data.sources": _PRODUCTS, "train.max_steps": 100},
]


def get_sweep() -> list[dict[str, Any]]:
    return [
        {
            **task,
            "method": "erm",
            "encoder.name": "sentence-transformers/all-MiniLM-L6-v2",
            "data.target": "",
            "train.learning_rate": [3e-5, 1e-4, 3e-4],
            "train.eval_every": 1000,  # Only the last step is validated.
            "train.checkpoint_every": 0,
            "train.sizes_per_doubling": 4,
        }
        for task in _TASKS
    ]
