"""Rumour detection by the entailment head, from the labels' names. 5 runs.

    python -m mscl_jax.sweep --config=entailment_pheme --keep=record

The tweets are read once, and their vectors serve all five runs. The settings are those that
`mscl auto` tries first, and are the same for every event.
"""

from typing import Any


def get_sweep() -> list[dict[str, Any]]:
    events = ["charliehebdo", "ferguson", "germanwings-crash", "ottawashooting", "sydneysiege"]
    return [
        {
            "config": "entailment",
            "data.corpus": "pheme",
            "data.target": events,
            "data.positive_label": "rumour",
            "encoder.pooling": "mean",
            "encoder.tail_length": 128,
            "entailment.layer": 8,
            "train.head_cost": 1.0,
            "train.balance": "both",
        }
    ]
