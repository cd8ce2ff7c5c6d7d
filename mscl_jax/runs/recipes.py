"""What a model keeps of its config, so that an update can fit it again."""

import dataclasses
from typing import Any

from mscl_jax.config.loading import configure
from mscl_jax.config.methods import Fitting, adapts, resolve_method
from mscl_jax.config.root import Config
from mscl_jax.config.train import DistilConfig
from mscl_jax.data.config import DataConfig
from mscl_jax.runs.migration import StoredConfig, stored_form


def recipe_of(config: Config) -> dict[str, Any] | None:
    """None if it learned from more than a labelled table, or by code that a model cannot hold."""
    if config.objectives or config.distil.teacher or adapts(config.method):
        return None
    if config.train.init_from and resolve_method(config).fitter != Fitting.STEPS:
        return None  # Its encoder is not the config's.
    data = DataConfig(multi_label=config.data.multi_label, pair_column=config.data.pair_column)
    kept = dataclasses.replace(config, data=data, distil=DistilConfig())
    return stored_form(configure(kept, {"train.init_from": ""}))


def config_of(recipe: dict[str, Any]) -> Config:
    settings = StoredConfig.of(recipe).settings | {"objectives": (), "data.path": "(an update)"}
    return configure(Config(), settings)
