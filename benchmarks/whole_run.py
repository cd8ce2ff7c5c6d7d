"""One epoch of MiniLM on PHEME, from start to finish, beside pytorch_epoch.py.

Nothing compiled is cached. The encoder is downloaded beforehand, and both read the same table.
"""

import argparse
import csv
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import huggingface_hub

from benchmarks.harness import publish
from mscl_jax.config.loading import configure
from mscl_jax.data.config import DataConfig
from mscl_jax.data.splits import make_splits
from mscl_jax.reading.loading import load_examples

_ENCODER, _TARGET = "sentence-transformers/all-MiniLM-L6-v2", "ottawashooting"
# transformers imports PyTorch wherever it is installed; the product's install has none.
MSCL = """import runpy, sys
sys.modules["torch"] = None
runpy.run_module("mscl_jax", run_name="__main__")"""


def write_table(path: Path, data: DataConfig) -> None:
    splits = make_splits(load_examples(data), data)
    parts = {"train": splits.train, "validation": splits.validation, "test": splits.targets}
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(["text", "label", "domain", "split"])
        for name, part in parts.items():
            rows = zip(part.texts, part.labels, part.domains, strict=True)
            writer.writerows([*row, name] for row in rows)


def _timed(arguments: list[str], folder: Path) -> tuple[float, dict]:
    environment = os.environ | {"MSCL_CACHE_DIR": f"{folder}_cache", "HF_HUB_OFFLINE": "1"}
    start = time.perf_counter()
    subprocess.run([sys.executable, *arguments], env=environment, check=True, stdout=sys.stderr)
    return round(time.perf_counter() - start, 1), json.loads((folder / "results.json").read_text())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path)
    options = parser.parse_args()
    huggingface_hub.snapshot_download(_ENCODER, allow_patterns=["*.json", "*.txt", "*.safetensors"])

    with tempfile.TemporaryDirectory() as scratch:
        table, ours, theirs = (Path(scratch, name) for name in ["pheme.csv", "ours", "theirs"])
        write_table(table, configure("pheme", {}).data)
        settings = [f"data.path={table}", f"encoder.name={_ENCODER}", f"data.target={_TARGET}"]
        settings += ["train.epochs=1", "train.learning_rate=1e-4"]
        flags = ["--config=pheme", f"--workdir={ours}", *(f"--config.{s}" for s in settings)]
        seconds, results = _timed(["-c", MSCL, "train", *flags], ours)
        script = Path(__file__).with_name("pytorch_epoch.py")
        their_seconds, their_results = _timed(
            [str(script), str(table), _ENCODER, _TARGET, str(theirs)], theirs
        )
    record = {
        "mscl_jax": {
            "seconds": seconds,
            "steps": results["total_steps"],
            "validation": results["validation"]["accuracy"],
            "target": results["targets"][_TARGET]["accuracy"],
        },
        "pytorch": {"seconds": their_seconds, **their_results},
    }
    publish(record | {"speed_ratio": round(their_seconds / seconds, 2)}, options.output)


if __name__ == "__main__":
    main()
