"""Ray and Slurm listen on the network, so they run only where there is nothing but loopback."""

import os
import subprocess
import sys
from pathlib import Path

import pytest


def run_isolated(script, folder, timeout=400, **settings):
    """Runs Bash with its own network, host name and processes, which all end with it."""
    user = [] if os.geteuid() == 0 else ["--map-root-user"]
    isolated = [
        "unshare",
        *user,
        "--net",
        "--uts",
        "--pid",
        "--fork",
        "--kill-child",
        "--mount-proc",
    ]
    if subprocess.run([*isolated, "ip", "link", "set", "lo", "up"]).returncode:
        pytest.skip("This machine allows no network namespace.")
    environment = {k: v for k, v in os.environ.items() if not k.lower().endswith("_proxy")}
    environment["PATH"] = f"{Path(sys.executable).parent}:{environment['PATH']}"
    start = "set -e; ip link set lo up; hostname localhost\n"
    result = subprocess.run(
        [*isolated, "bash", "-c", start + script],
        cwd=folder,
        env=environment | {name: str(value) for name, value in settings.items()},
        capture_output=True,
        text=True,
        timeout=timeout,
    )
    assert result.returncode == 0, result.stdout[-3000:] + result.stderr[-6000:]
    return result.stdout
