"""small_memory.py with the released head at its own rate, from released_rates.py. 15 runs.

python -m mscl_jax.sweep --config=released_memory
"""

from pathlib import Path
from runpy import run_path
from typing import Any


def get_sweep() -> list[dict[str, Any]]:
    grids = run_path(str(Path(__file__).with_name("small_memory.py")))["get_sweep"]()
    return [grid | {"model.head": "released", "train.learning_rate": 3e-5} for grid in grids]
