from mscl_jax.commands.callable_modules import make_callable
from mscl_jax.commands.runner import main

if __name__ == "__main__":
    raise SystemExit(main("auto"))
make_callable(__name__)
