"""Li et al. 2018, Table 3: sentiment with a word-CNN, from sixteen domains to four. 15 runs.

    python -m mscl_jax.sweep --config=configs/sweeps/li_table3.py

The download is 1.5 GB.
"""

from typing import Any


def get_sweep() -> dict[str, Any]:
    methods = ["erm", "adv", "cond", "cond_d", "gen_dg"]
    return {"config": "reviews20", "method": methods, "seed": range(3)}
