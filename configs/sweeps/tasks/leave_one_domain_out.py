"""How a classifier of your data will do on the next domain: each domain is held out in turn.

    python -m mscl_jax.sweep --config=leave_one_domain_out --config.data.path=FILE_OR_FOLDER

For error bars add --grid seed=0,1,2, and to compare methods --grid method=erm,scl_memory.
"""

from typing import Any


def get_sweep() -> dict[str, Any]:
    return {"config": "custom", "data.target": "*"}
