"""small_memory.py with the released head at its own rate, from released_rates.py. 18 runs.

python -m mscl_jax.sweep --config=released_memory
"""

from pathlib import Path
from runpy import run_path
from typing import Any

# A queue also stops the gradient on the batch's contrast side. This arm does that alone.
_CONTROL: dict[str, Any] = {"scl.memory_size": 0, "scl.detach_batch": "always"}


def get_sweep() -> list[dict[str, Any]]:
    plain, queues = run_path(str(Path(__file__).with_name("small_memory.py")))["get_sweep"]()
    released = {"model.head": "released", "train.learning_rate": 3e-5}
    return [grid | released for grid in [plain, queues, queues | _CONTROL]]
