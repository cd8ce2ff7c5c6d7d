"""Sentence pairs: four genres of MultiNLI to a fifth, travel. 1 run.

    python -m mscl_jax.sweep --config=small_mnli

It reads mnli/mnli.csv in the working directory, with the columns sentence1, sentence2, label,
domain and split. The encoder has not been trained on this task, as most sentence encoders have.
The settings were fixed before any run, which takes about fifteen minutes on one slow CPU core.
"""

from typing import Any


def get_sweep() -> dict[str, Any]:
    return {
        "config": "custom",
        "method": "erm",
        "data.path": "mnli/mnli.csv",
        "data.pair_column": "sentence2",
        "data.target": "travel",
        "data.test_split_only": True,
        "data.validation_size": 600,
        "encoder.name": "cross-encoder/ms-marco-MiniLM-L6-v2",
        "encoder.max_length": 96,
        "train.epochs": 1,
        "train.learning_rate": 1e-4,
        "train.log_every": 100,
    }
