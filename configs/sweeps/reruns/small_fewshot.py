"""Tan et al.'s few-shot sentiment with MiniLM, at the paper's 10 epochs. 20 runs.

    python -m mscl_jax.sweep --config=small_fewshot

A run takes four to ten minutes on one CPU core. The learning rate is from small_rates.py.
"""

from typing import Any


def get_sweep() -> list[dict[str, Any]]:
    return [
        {
            "config": "tan_fewshot",
            "seed": seed,
            "data.sample_seed": seed,
            "data.train_size": [60, 300],
            "method": ["erm", "scl_memory"],
            "encoder.name": "sentence-transformers/all-MiniLM-L6-v2",
            "train.learning_rate": 3e-4,
            "train.eval_every": 1000,  # Validating each epoch would cost more than the training.
            "train.checkpoint_every": 0,
            "train.sizes_per_doubling": 4,
            "train.expects_accelerator": False,
        }
        for seed in range(5)
    ]
