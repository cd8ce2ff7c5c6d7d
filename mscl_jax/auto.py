"""`python -m mscl_jax.auto`. Importing it hides the function of that name, so it can be called."""

import sys
import types
from typing import Any

from mscl_jax.commands.runner import main


class _Callable(types.ModuleType):
    def __call__(self, *arguments: Any, **options: Any) -> Any:
        from mscl_jax.api import auto

        return auto(*arguments, **options)


if __name__ == "__main__":
    raise SystemExit(main("auto"))
sys.modules[__name__].__class__ = _Callable
