"""The peak memory of RoBERTa-base's train step on Amazon, with full tuning and with LoRA.

Any --config.FIELD=VALUE flag changes them all.
"""

import argparse
from pathlib import Path

from benchmarks.harness import JAX_CONTENDER, publish, race

_SHARED = ["--config.encoder.name=FacebookAI/roberta-base", "--config.train.sizes_per_doubling=4"]
_LORA, _RECOMPUTING = "--config.train.tuning=lora", "--config.train.rematerialize=true"
_WAYS = {
    "full": [],
    "full_rematerialized": [_RECOMPUTING],
    "lora": [_LORA],
    "lora_rematerialized": [_LORA, _RECOMPUTING],
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=2)
    parser.add_argument("--output", type=Path)
    options, overrides = parser.parse_known_args()
    contenders = {
        name: (JAX_CONTENDER, "cd", [*_SHARED, *way, *overrides], options.steps)
        for name, way in _WAYS.items()
    }
    peaks = {
        name: timing["peak_mebibytes"] for name, timing in race(contenders, options.steps).items()
    }
    results = {
        name: {"peak_mebibytes": peak, "share_of_full_memory": round(peak / peaks["full"], 2)}
        for name, peak in peaks.items()
    }
    publish({"overrides": overrides, **results}, options.output)


if __name__ == "__main__":
    main()
