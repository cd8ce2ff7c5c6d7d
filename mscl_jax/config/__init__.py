"""The root config, the sections that belong to no one component, and config files."""

from mscl_jax.config.root import Config

__all__ = ["Config"]
