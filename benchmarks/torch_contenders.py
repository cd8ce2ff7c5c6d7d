"""The self-check's PyTorch peers, loaded alone: importing their package would import JAX too."""

import ctypes
from importlib import util
from pathlib import Path
from typing import Any

_FILE = Path(util.find_spec("mscl_jax").origin).parent / "selfchecks" / "peers.py"
_peers = util.module_from_spec(_spec := util.spec_from_file_location("peers", _FILE))
_spec.loader.exec_module(_peers)
DEVICE, wait = _peers.DEVICE, _peers.wait
TorchByteCnn, TorchTransformer = _peers.TorchByteCnn, _peers.TorchTransformer


def with_kept_memory(*arguments: Any) -> Any:
    """PyTorch with the settings that `mscl` gives glibc, to show what those alone are worth."""
    ctypes.CDLL(None).mallopt(-4, 0)
    ctypes.CDLL(None).mallopt(-1, -1)
    return TorchTransformer(*arguments)
