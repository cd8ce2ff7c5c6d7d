"""Li et al.'s best two models and their baseline, with a faster schedule and augmentation. 3 runs.

    python -m mscl_jax.sweep --config=small_langid

It reads the `langid` corpus in MSCL_DATA_DIR; docs/claims.md says what ours holds.
"""

from typing import Any


def get_sweep() -> dict[str, Any]:
    return {
        "config": "langid",
        "method": ["erm", "cond_d", "gen_dg"],
        "train.epochs": 15,
        "train.batch_size": 128,
        "train.learning_rate": 1.5e-3,
        "train.warmup_steps": 200,
        "train.linear_decay": True,
        "augment.crop_probability": 0.7,
        "augment.case_probability": 0.25,
    }
