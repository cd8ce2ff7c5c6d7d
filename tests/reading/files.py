"""Small data files, and what reading them gives and logs."""

import contextlib
import io
import logging

from mscl_jax.data.config import DataConfig
from mscl_jax.reading.loading import load_examples


def write(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return root


def rows(path, **options):
    """Each one's text, label, domain and split."""
    found = load_examples(DataConfig(path=str(path), **options))
    return list(zip(found.texts, found.labels, found.domains, found.splits, strict=True))


@contextlib.contextmanager
def logged():
    """Whether or not a command has set the package's logger up."""
    handler, logger = logging.StreamHandler(log := io.StringIO()), logging.getLogger("mscl_jax")
    logger.addHandler(handler)
    try:
        yield log
    finally:
        logger.removeHandler(handler)
