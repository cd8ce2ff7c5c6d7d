"""Tan et al.'s sentiment across languages, with a multilingual MiniLM and 80 steps. 24 runs.

    python -m mscl_jax.sweep --config=small_webis

The settings were fixed before any run, to fit a CPU. The rate is Amazon's in small_rates.py.
"""

from typing import Any

_TASKS: list[dict[str, Any]] = [
    {"config": "cl", "data.target": ["de/books", "fr/books", "jp/books"]},
    {"config": "clcd", "data.target": "de/books"},
]


def get_sweep() -> list[dict[str, Any]]:
    return [
        {
            **task,
            "method": ["erm", "scl_memory"],
            "seed": range(3),
            "model.head": "released",
            "encoder.name": "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
            "encoder.max_length": 96,
            "data.train_size": 1280,
            "data.validation_size": 300,
            "data.test_split_only": True,
            "train.epochs": 1,
            "train.batch_size": 16,
            "train.accumulation_steps": 1,
            "train.learning_rate": 1e-4,
            "train.checkpoint_every": 0,
            "train.log_every": 1000,
            "train.sizes_per_doubling": 4,
            "train.expects_accelerator": False,
        }
        for task in _TASKS
    ]
