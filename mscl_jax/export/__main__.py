from mscl_jax.commands.runner import main

if __name__ == "__main__":
    raise SystemExit(main("export"))
