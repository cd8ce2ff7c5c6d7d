"""Li et al. 2018, Table 2: language identification in domain, by five folds. 25 runs.

    python -m mscl_jax.sweep --config=configs/sweeps/li_table2.py --config.data.path=FOLDER

Every domain is a source, unless you name some with --config.data.sources=a,b.
"""

from typing import Any


def get_sweep() -> dict[str, Any]:
    return {
        "config": "langid",
        "method": ["erm", "adv", "cond", "cond_d", "gen_dg"],
        "data.target": "",
        "data.folds": 5,
        "data.fold": range(5),
    }
