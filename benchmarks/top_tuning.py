"""The time to tune RoBERTa-base's top third on PHEME, against all of it, from empty caches.

The top is tuned for two targets in turn, so that the second finds most of its texts' states.
"""

import argparse
import os
import tempfile
import time
from pathlib import Path

import mscl_jax
from benchmarks.harness import publish
from benchmarks.twelve_corpora import columns_of, sample, sources_and_targets
from mscl_jax.core.process import configure_process, release_programs
from mscl_jax.encoders import checkpoint_files
from mscl_jax.encoders.config import Checkpoint

_ENCODER = "FacebookAI/roberta-base"
_RUNS = {
    "top, first fold": ("ferguson", 8),
    "top, second fold": ("ottawashooting", 8),
    "all": ("ottawashooting", 0),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=600)
    parser.add_argument("--epochs", type=int, default=2)
    parser.add_argument("--output", type=Path)
    options = parser.parse_args()
    checkpoint_files.download(Checkpoint(_ENCODER), with_weights=True)
    sources, targets = sources_and_targets("pheme")
    table, seconds = columns_of(sample(sources + targets, options.rows)), {}

    with tempfile.TemporaryDirectory() as cache:
        os.environ["MSCL_CACHE_DIR"] = cache
        configure_process()
        for name, (target, frozen) in _RUNS.items():
            settings = {"encoder.name": _ENCODER, "encoder.max_length": 64, "data.target": target}
            settings |= {"train.epochs": options.epochs, "train.frozen_layers": frozen}
            start = time.perf_counter()
            mscl_jax.fit("best", table, settings=settings)
            seconds[name] = round(time.perf_counter() - start, 1)
            release_programs()
    share = round(seconds["top, second fold"] / seconds["all"], 2)
    record = {"rows": options.rows, "epochs": options.epochs, "seconds": seconds, "share": share}
    publish(record, options.output)


if __name__ == "__main__":
    main()
