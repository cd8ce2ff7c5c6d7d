"""A graph, ready to run."""

import tempfile
from pathlib import Path

from mscl_jax.lowering.sessions import open_session


def session_of(graph, is_split=False):
    with tempfile.TemporaryDirectory() as folder:
        graph.save(path := Path(folder, "graph.onnx"), is_split)
        return open_session(path)
