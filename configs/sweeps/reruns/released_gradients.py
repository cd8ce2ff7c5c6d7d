"""How hard each of the papers' objectives pulls under either head, early in a run. 2 runs.

    python -m mscl_jax.sweep --config=released_gradients

One run carries them all, each at its paper's weight. No run scores a target.
"""

from typing import Any


def get_sweep() -> dict[str, Any]:
    return {
        "config": "pheme",
        "method": "scl_memory+intra+mmd+adv+erm_g",
        "model.head": ["paper", "released"],
        "encoder.name": "sentence-transformers/all-MiniLM-L6-v2",
        "data.sources": "charliehebdo,ferguson,germanwings-crash,sydneysiege",
        "data.target": "",
        "data.validation_size": 48,
        "encoder.max_length": 48,
        "train.max_steps": 36,
        "train.eval_every": 12,
        "train.learning_rate": 3e-5,
        "train.checkpoint_every": 0,
        "train.log_every": 1000,
        "train.sizes_per_doubling": 1,
    }
