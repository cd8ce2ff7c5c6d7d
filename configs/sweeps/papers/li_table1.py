"""Li et al. 2018, Table 1: language identification out of domain. 21 runs.

    python -m mscl_jax.sweep --config=configs/sweeps/li_table1.py --config.data.path=FOLDER

Name your held-out domains with --config.data.target=a,b.
"""

from typing import Any


def get_sweep() -> dict[str, Any]:
    methods = ["erm", "adv", "erm_g", "cond", "cond_d", "gen", "gen_dg"]
    return {"config": "langid", "method": methods, "seed": range(3)}
