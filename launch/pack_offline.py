"""Pack what a GPU machine with no network needs, in under 64 MiB.

    python launch/pack_offline.py pack                      # enough for mscl selfcheck
    python launch/pack_offline.py pack --pheme=pheme.csv    # and MiniLM, to train on that table

There, `pack/mscl selfcheck --output=DIR` installs the pack into a temporary folder and runs. The
machine must have Python with JAX, Flax, Optax, Orbax, chex, transformers, scikit-learn, matplotlib,
pyarrow and rich, as the usual deep-learning images do.
"""

import argparse
import shutil
import subprocess
import sys
from pathlib import Path

from check_data import CHECKOUT

MOST_MEBIBYTES = 64
WHEELS = ["ml-collections", "tensorboardX", "importlib-resources"]  # All in pure Python.
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
LAUNCHER = """#!/bin/sh
set -eu
pack=$(cd "$(dirname "$0")" && pwd)
site=$(mktemp -d)
trap 'rm -rf "$site"' EXIT
python3 -m pip install -q --no-index --no-deps --no-compile --target "$site" "$pack"/wheels/*.whl
HF_HUB_OFFLINE=1 PYTHONPATH="$site${PYTHONPATH:+:$PYTHONPATH}" python3 -P -m mscl_jax "$@"
"""


def pack_code(folder: Path) -> None:
    pins = (CHECKOUT / "requirements.txt").read_text().lower().replace("_", "-").split()
    wanted = [pin for pin in pins if pin.partition("==")[0] in map(str.lower, WHEELS)]
    pip = [sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps"]
    subprocess.run([*pip, f"--wheel-dir={folder / 'wheels'}", str(CHECKOUT), *wanted], check=True)
    (folder / "mscl").write_text(LAUNCHER)
    (folder / "mscl").chmod(0o755)


def pack_minilm(folder: Path) -> None:
    """In float16, which halves it. Training converts it back."""
    import huggingface_hub
    import safetensors.numpy

    folder.mkdir()
    for name in ["config.json", "tokenizer.json", "tokenizer_config.json"]:
        shutil.copyfile(huggingface_hub.hf_hub_download(MINILM, name), folder / name)
    weights = safetensors.numpy.load_file(
        huggingface_hub.hf_hub_download(MINILM, "model.safetensors")
    )
    halved = {name: value.astype("float16") for name, value in weights.items()}
    (folder / "model.safetensors").write_bytes(safetensors.numpy.save(halved))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter, allow_abbrev=False
    )
    parser.add_argument("folder", type=Path, help="a new folder")
    parser.add_argument("--pheme", type=Path, help="PHEME as a table of text, label and domain")
    options = parser.parse_args()
    if options.folder.exists():
        parser.error(f"{options.folder} exists already. Give a new folder.")
    if options.pheme and not options.pheme.is_file():
        parser.error(f"--pheme names {options.pheme}, which is not a file.")

    pack_code(options.folder)
    if options.pheme:
        shutil.copyfile(options.pheme, options.folder / f"pheme{options.pheme.suffix}")
        pack_minilm(options.folder / "minilm")
    size = sum(path.stat().st_size for path in options.folder.rglob("*")) / 2**20
    print(f"{options.folder} holds {size:.1f} MiB.")
    if size >= MOST_MEBIBYTES:
        sys.exit(f"error: That is over {MOST_MEBIBYTES} MiB. Give a smaller table.")


if __name__ == "__main__":
    main()
