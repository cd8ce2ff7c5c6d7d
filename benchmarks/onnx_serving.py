"""An ONNX export beside PyTorch, with the same fine-tuned weights: speed, latency and accuracy.

The model is a run of the `custom` config on Amazon, and the texts are its target's.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from benchmarks.harness import publish, race

_LATENCY_TEXTS = 60
_COLD_STARTS = {
    "mscl_jax": "import mscl_jax; mscl_jax.load({!r}).predict(['A text.'])",
    "pytorch": "import transformers as t; t.pipeline('text-classification', {!r})('A text.')",
}


def _cold_seconds(name: str, folder: Path) -> float:
    """From starting Python to one answer, the better of two tries."""
    code, times = (
        _COLD_STARTS["pytorch" if name == "pytorch" else "mscl_jax"].format(str(folder)),
        [],
    )
    for _ in range(2):
        start = time.perf_counter()
        subprocess.run([sys.executable, "-c", code], check=True, capture_output=True)
        times.append(time.perf_counter() - start)
    return round(min(times), 2)


def _compare(run: Path, count: int, rounds: int, scratch: Path) -> dict[str, Any]:
    import mscl_jax
    from mscl_jax.commands import export
    from mscl_jax.data.config import DataConfig
    from mscl_jax.reading.loading import load_examples
    from mscl_jax.studies.sweeps.records import read_record

    settings = read_record(run).settings
    target = load_examples(DataConfig("amazon")).in_domains([settings["data.target"]])
    forms = {
        "int8": ["--format=onnx", "--quantize=int8"],
        "float": ["--format=onnx"],
        "pytorch": ["--format=huggingface"],
    }
    for name, flags in forms.items():
        export.main([f"--model={run}", f"--output={scratch / name}", *flags])

    def contenders(texts: list[str], suffix: str) -> dict[str, tuple[Any, ...]]:
        peer = str(scratch / "pytorch"), texts, settings["encoder.max_length"], True
        ours = {
            n: (f"benchmarks.prediction.Ours{suffix}", scratch / n, texts)
            for n in ["int8", "float"]
        }
        return ours | {"pytorch": (f"benchmarks.prediction.PyTorch{suffix}", *peer)}

    texts = list(target.texts[:: len(target) // count][:count])
    results = race(contenders(texts, ""), rounds)
    singly = race(contenders(texts, "Singly"), _LATENCY_TEXTS)
    for name, result in results.items():
        result["texts_per_second"] = round(len(texts) / result["mean_seconds"], 1)
        result["speed_over_pytorch"] = round(
            results["pytorch"]["mean_seconds"] / result["mean_seconds"], 2
        )
        result["median_latency_ms"] = round(
            1000 * statistics.median(singly[name]["step_seconds"]), 1
        )
        result["cold_start_seconds"] = _cold_seconds(name, scratch / name)
        result["megabytes"] = round(sum(f.stat().st_size for f in (scratch / name).iterdir()) / 1e6)
    answers = {
        name: mscl_jax.load(scratch / name).predict(target.texts) for name in ["int8", "float"]
    }
    for name, given in answers.items():
        results[name]["accuracy"] = (target.labels == given).mean()
    agreement = statistics.fmean(map(str.__eq__, *answers.values()))
    return {
        "timed_texts": len(texts),
        "scored_texts": len(target),
        "agreement": agreement,
        **results,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--run", type=Path, required=True)
    parser.add_argument("--texts", type=int, default=200)
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--output", type=Path)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        record = _compare(options.run, options.texts, options.rounds, Path(scratch))
    publish(record, options.output)


if __name__ == "__main__":
    main()
