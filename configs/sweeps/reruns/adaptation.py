"""CFd and MAN-MoE from books, dvd and kitchen to electronics, beside their source-only starts.

    python -m mscl_jax.sweep --config=adaptation
    python -m mscl_jax.report --workdir=runs/adaptation --test-split

They adapt to 1,600 electronics reviews, and are scored on the other 400.
The 2 runs take 20 minutes on one CPU core.
"""

from typing import Any


def get_sweep() -> dict[str, Any]:
    return {
        "config": "cd",
        "method": ["cfd", "man_moe"],
        "encoder.name": "google/bert_uncased_L-2_H-128_A-2",
        "encoder.pooling": "mean",
        "train.epochs": 2,
        "train.learning_rate": 3e-4,
        "train.sizes_per_doubling": 2,
    }
