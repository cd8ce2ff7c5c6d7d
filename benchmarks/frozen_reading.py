"""A frozen RoBERTa-base study in 8 bits against the same in float32, from empty caches.

Each domain is the target in turn. Give --release to run the float side with another checkout.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.harness import publish
from benchmarks.twelve_corpora import CORPORA, columns_of, sample, sources_and_targets, write_rows
from mscl_jax.encoders import checkpoint_files
from mscl_jax.encoders.config import Checkpoint

_ENCODER = "FacebookAI/roberta-base"
FROZEN_HEAD = {
    "method": "erm",
    "encoder.name": _ENCODER,
    "encoder.pooling": "mean",
    "encoder.max_length": 128,
    "model.head": "paper",
    "model.projection_size": 0,
    "train.tuning": "frozen",
    "train.head_cost": 1.0,
    "train.balance": "both",
}


def _study(checkout: Path, folder: Path, settings: dict[str, object]) -> dict[str, float]:
    flags = [f"--config.{name}={value}" for name, value in (FROZEN_HEAD | settings).items()]
    command = ["-m", "mscl_jax", "sweep", "--config=leave_one_domain_out", f"--workdir={folder}"]
    environment, start = os.environ | {"MSCL_CACHE_DIR": f"{folder}_cache"}, time.perf_counter()
    subprocess.run(
        [sys.executable, *command, "--keep=record", *flags],
        cwd=checkout,
        env=environment | {"PYTHONPATH": str(checkout)},
        check=True,
        stdout=sys.stderr,
    )
    seconds = time.perf_counter() - start
    runs = [json.loads(path.read_text()) for path in folder.glob("runs/*/results.json")]
    scores = [target["macro_f1"] for run in runs for target in run["targets"].values()]
    return {"seconds": round(seconds, 1), "macro_f1": round(statistics.fmean(scores), 4)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", choices=CORPORA)
    parser.add_argument("--rows", type=int, default=6000)
    parser.add_argument("--release", type=Path, default=Path())
    parser.add_argument("--output", type=Path)
    options = parser.parse_args()
    checkpoint_files.download(Checkpoint(_ENCODER), with_weights=True)
    sources, targets = sources_and_targets(options.corpus)
    columns = columns_of(rows := sample(sources + targets, options.rows))

    with tempfile.TemporaryDirectory() as scratch:
        write_rows(table := Path(scratch, "rows.csv"), rows)
        data = {"data.path": table, "data.pair_column": "pair" * ("pair" in columns)}
        rounded = _study(Path.cwd(), Path(scratch, "int8"), data)
        plain = data | {"train.precision": "float32"}
        exact = _study(options.release.resolve(), Path(scratch, "float"), plain)
    record = {"corpus": options.corpus, "rows": len(rows), "int8": rounded, "float32": exact}
    record["has_vnni"] = "vnni" in Path("/proc/cpuinfo").read_text()
    record["speed_ratio"] = round(exact["seconds"] / rounded["seconds"], 2)
    publish(record, options.output)


if __name__ == "__main__":
    main()
