"""Starts with nothing compiled: the quickstart beside another checkout's, and DistilBERT's third
step on Amazon beside pytorch_epoch.py's. The encoders are downloaded beforehand.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from benchmarks.harness import publish
from benchmarks.whole_run import MSCL, write_table
from mscl_jax.config.loading import configure
from mscl_jax.encoders import checkpoint_files
from mscl_jax.encoders.config import Checkpoint

# Both end the process when its third step has been computed.
_OUR_EXIT = """import os
from mscl_jax.fitting.training.trainer import Trainer
def step(trainer, state, number, step=Trainer.step):
    state, metrics = step(trainer, state, number)
    if number == 2:
        float(metrics["loss"]), os._exit(0)
    return state, metrics
Trainer.step = step
"""
_THEIR_EXIT = """import itertools, os, runpy, sys
from torch.optim.optimizer import register_optimizer_step_post_hook as after_step
steps = itertools.count(1)
after_step(lambda *_: next(steps) == 3 and os._exit(0))
del sys.argv[0]
runpy.run_path(sys.argv[0])
"""


def _seconds(checkout: Path, script: str, *arguments: object) -> float:
    with tempfile.TemporaryDirectory() as scratch:
        settings = {"MSCL_CACHE_DIR": scratch, "HF_HUB_OFFLINE": "1", "PYTHONPATH": str(checkout)}
        command, start = [sys.executable, "-c", script, *map(str, arguments)], time.perf_counter()
        subprocess.run(
            command, cwd=scratch, env=os.environ | settings, check=True, stdout=sys.stderr
        )
        return round(time.perf_counter() - start, 1)


def _in_turns(rounds: int, **sides: Callable[[], float]) -> dict[str, object]:
    ours, theirs = zip(*([side() for side in sides.values()] for _ in range(rounds)), strict=True)
    ratio = round(statistics.median(theirs) / statistics.median(ours), 2)
    return dict(zip(sides, [ours, theirs], strict=True)) | {"speed_ratio": ratio}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--release", type=Path, required=True, help="the other checkout")
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--output", type=Path)
    options = parser.parse_args()
    here, release, config = Path.cwd(), options.release.resolve(), configure("cd", {})
    for name in [config.encoder.name, configure("quickstart", {}).encoder.name]:
        checkpoint_files.download(Checkpoint(name), with_weights=True)

    quickstart = _in_turns(
        options.rounds,
        mscl_jax=lambda: _seconds(here, MSCL, "train", "--config=quickstart"),
        release=lambda: _seconds(release, MSCL, "train", "--config=quickstart"),
    )
    with tempfile.TemporaryDirectory() as scratch:
        write_table(table := Path(scratch, "amazon.csv"), config.data)
        theirs = (
            here / "benchmarks/pytorch_epoch.py",
            table,
            config.encoder.name,
            "electronics",
            ".",
        )
        third_step = _in_turns(
            options.rounds,
            mscl_jax=lambda: _seconds(here, _OUR_EXIT + MSCL, "train", "--config=cd"),
            pytorch=lambda: _seconds(here, _THEIR_EXIT, *theirs),
        )
    publish({"quickstart": quickstart, "third_step": third_step}, options.output)


if __name__ == "__main__":
    main()
