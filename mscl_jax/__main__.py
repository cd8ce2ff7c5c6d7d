"""The `mscl` console script: `mscl train` is `python -m mscl_jax.train`, and so on."""

from mscl_jax.commands.runner import main

if __name__ == "__main__":
    raise SystemExit(main())
