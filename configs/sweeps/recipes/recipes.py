"""The evidence for configs/best.py: six recipes, judged on sources that they did not train on.

    python -m mscl_jax.sweep --config=recipes

No run scores ottawashooting or electronics. The 42 runs take 90 minutes on one CPU core.
"""

from typing import Any

_TASKS: list[dict[str, Any]] = [
    {
        "config": "pheme",
        "encoder.name": "sentence-transformers/all-MiniLM-L6-v2",
        "train.max_steps": 100,
        "train.learning_rate": 1e-4,
        "data.validation_domain": ["charliehebdo", "ferguson", "germanwings-crash", "sydneysiege"],
    },
    {
        "config": "cd",
        "encoder.name": "google/bert_uncased_L-2_H-128_A-2",
        "train.max_steps": 300,
        "train.learning_rate": 3e-4,
        "data.validation_domain": ["books", "dvd", "kitchen"],
    },
]
_MEAN = {"method": "erm", "encoder.pooling": "mean"}
_RECIPES: list[dict[str, Any]] = [
    {"method": "erm"},
    _MEAN,
    _MEAN | {"method": "scl_memory"},
    _MEAN | {"averaging.kind": "ema", "averaging.decay": 0.97},
    _MEAN | {"train.probe_fraction": 0.2},
    _MEAN | {"train.layer_decay": 0.8},
]


def get_sweep() -> list[dict[str, Any]]:
    return [
        {
            **task,
            **recipe,
            "data.target": "",
            "data.sources": ",".join(task["data.validation_domain"]),
            "train.eval_every": task["train.max_steps"],  # The left-out source picks no checkpoint.
            "train.checkpoint_every": 0,
            "train.sizes_per_doubling": 2,
        }
        for task in _TASKS
        for recipe in _RECIPES
    ]
