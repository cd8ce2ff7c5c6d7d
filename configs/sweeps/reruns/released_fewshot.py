"""Tan et al.'s 60-review claim, with RoBERTa-base and the released head. 24 runs.

    python -m mscl_jax.sweep --config=released_fewshot

The authors' 200 warm-up steps outlast this run's 40, so their rate never passes 2e-6. The other
arm shortens the warm-up, and its rate is for source validation to choose. A run takes a
quarter of an hour on one CPU core. docs/claims.md gives the commands for the 14 that suffice.
"""

from typing import Any

_SCHEDULES: list[dict[str, Any]] = [
    {"train.learning_rate": 1e-5, "train.shorten_warmup": False},
    {"train.learning_rate": [1e-5, 3e-5, 1e-4]},
]


def get_sweep() -> list[dict[str, Any]]:
    return [
        {
            "config": "tan_fewshot",
            **schedule,
            "seed": seed,
            "data.sample_seed": seed,
            "method": ["erm", "scl_memory"],
            "model.head": "released",
            "encoder.name": "FacebookAI/roberta-base",
            "data.validation_size": 200,
            "data.test_split_only": True,
            "train.eval_every": 1000,  # Validating each epoch would cost more than the training.
            "train.checkpoint_every": 0,
            "train.log_every": 1000,
            "train.sizes_per_doubling": 2,
            "train.expects_accelerator": False,
        }
        for seed in range(3)
        for schedule in _SCHEDULES
    ]
