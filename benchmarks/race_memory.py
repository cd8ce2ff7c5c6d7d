"""The peak memory of `mscl auto` on 5,000 tweets of PHEME, when it is given a limit."""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.harness import publish
from benchmarks.twelve_corpora import sample, sources_and_targets, write_rows

_ROWS = 5000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("limit", help="as in 6GB")
    parser.add_argument("--budget", default="20m")
    parser.add_argument("--output", type=Path)
    options = parser.parse_args()
    sources, targets = sources_and_targets("pheme")
    with tempfile.TemporaryDirectory() as scratch:
        write_rows(table := Path(scratch, "rows.csv"), sample(sources + targets, _ROWS))
        flags = [f"--input={table}", f"--workdir={scratch}/race", f"--budget={options.budget}"]
        subprocess.run(
            [sys.executable, "-m", "mscl_jax", "auto", *flags, f"--max-memory={options.limit}"],
            env=os.environ | {"MSCL_CACHE_DIR": f"{scratch}/cache"},
            check=True,
            stdout=sys.stderr,
        )
        results = json.loads(Path(scratch, "race/results.json").read_text())
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024
    kept = ["budget_seconds", "seconds", "chosen", "estimate", "candidates"]
    record = {"limit": options.limit, "peak_gigabytes": round(peak / 1e9, 2)}
    publish(record | {name: results[name] for name in kept}, options.output)


if __name__ == "__main__":
    main()
