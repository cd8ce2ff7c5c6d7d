"""Check, before renting a machine, that it could read a run's data. Needs the project installed.

    python launch/check_data.py --config=cl
    python launch/check_data.py sweep --config=tan_table3

A rented machine gets this checkout, less what git ignores, and no cache or MSCL_DATA_DIR. So does
this check.
"""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parent.parent
REMEDY = "Put data in a bucket, as --config.data.path=gs://BUCKET/FILE, and the rest in git."


class LaunchError(Exception):
    pass


def checkout_files() -> list[str]:
    """Every file that git does not ignore, so that uncommitted configs come along."""
    listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    result = subprocess.run(listing, cwd=CHECKOUT, capture_output=True, text=True)
    if result.returncode:
        raise LaunchError(f"{CHECKOUT} must be a git checkout. {result.stderr}")
    return [name for name in result.stdout.split("\0") if (CHECKOUT / name).is_file()]


def installed_python() -> str | None:
    """One that can run the project: the checkout's own, or else this one."""
    for python in [CHECKOUT / ".venv" / "bin" / "python", Path(sys.executable)]:
        probe = [str(python), "-c", "from importlib.metadata import version; version('flax')"]
        if python.exists() and subprocess.run(probe, capture_output=True).returncode == 0:
            return str(python)
    return None


def check_config(python: str, arguments: list[str]) -> None:
    """It needs no data. A sweep's check says what the sweep will cost."""
    is_sweep = arguments[:1] == ["sweep"]
    command = [*arguments, "--dry-run"] if is_sweep else ["train", *arguments, "--check-config"]
    # A bucket may not exist yet, and a dry run should need no credentials.
    command += [f"--workdir={CHECKOUT / 'runs' / 'unused'}"]
    if subprocess.run([python, "-m", "mscl_jax", *command], stdout=subprocess.DEVNULL).returncode:
        raise LaunchError("The config has the error above.")


def check_data(python: str, arguments: list[str]) -> None:
    """`arguments` are those of `mscl train`, or `sweep` and its own."""
    command = arguments if arguments[:1] == ["sweep"] else ["train", *arguments]
    with tempfile.TemporaryDirectory() as scratch:
        copy = Path(scratch, "checkout").resolve()
        for name in checkout_files():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(CHECKOUT / name, copy / name)
        environment = {name: value for name, value in os.environ.items() if name != "MSCL_DATA_DIR"}
        environment |= {"MSCL_CACHE_DIR": str(Path(scratch, "cache")), "JAX_PLATFORMS": "cpu"}
        result = subprocess.run(
            [python, "-m", "mscl_jax", *command, "--check-data"],
            cwd=copy,
            env=environment,
            stdout=subprocess.PIPE,
            text=True,
        )
        if result.returncode:
            raise LaunchError(f"A rented machine would stop at the error above. {REMEDY}")
        configs = [a.removeprefix("--config=") for a in arguments if a.startswith("--config=/")]
        for name in re.findall(r"^Reads (.+)$", result.stdout, re.MULTILINE) + configs:
            path = (copy / Path(name).expanduser()).resolve()
            if not ((path.is_relative_to(copy) and path.exists()) or name.startswith("gs://")):
                raise LaunchError(f"{name} would not reach a rented machine. {REMEDY}")


if __name__ == "__main__":
    try:
        if not (found := installed_python()):
            raise LaunchError("The project is not installed here. Run: make install")
        check_data(found, sys.argv[1:])
    except LaunchError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
    print("A rented machine could read the data.")
