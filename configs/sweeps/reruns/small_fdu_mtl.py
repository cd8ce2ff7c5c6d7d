"""Li et al.'s sentiment table on FDU-MTL, with narrower embeddings and a faster schedule. 12 runs.

    python -m mscl_jax.sweep --config=small_fdu_mtl

The settings were fixed before any run. One takes from five to twelve minutes on a slow CPU core.
"""

from typing import Any


def get_sweep() -> dict[str, Any]:
    return {
        "config": "fdu_mtl",
        "seed": range(3),
        "method": ["erm", "adv", "cond_d", "gen_dg"],
        "cnn.embedding_size": 100,
        "cnn.vocab_size": 10_000,
        "train.epochs": 3,
        "train.batch_size": 128,
        "train.learning_rate": 3e-3,
        "train.warmup_steps": 40,
        "train.linear_decay": True,
        "train.checkpoint_every": 0,
        "train.log_every": 1000,
    }
