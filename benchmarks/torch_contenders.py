"""A variant of the self-check's PyTorch peer."""

import ctypes
from typing import Any

from mscl_jax.diagnostics.selfchecks.peers import TorchTransformer


def with_kept_memory(*arguments: Any) -> Any:
    """PyTorch with the settings that `mscl` gives glibc, to show what those alone are worth."""
    ctypes.CDLL(None).mallopt(-4, 0)
    ctypes.CDLL(None).mallopt(-1, -1)
    return TorchTransformer(*arguments)
