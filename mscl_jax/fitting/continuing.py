"""Goes on from a trained model, with new rows, domains or labels: `train.init_from`."""

import dataclasses
import functools
import logging
from typing import Any

import numpy as np
from flax import traverse_util

from mscl_jax.config.loading import configure
from mscl_jax.config.methods import Method, presets
from mscl_jax.config.root import Config
from mscl_jax.config.train import Tuning
from mscl_jax.core.errors import UserError, listed, require
from mscl_jax.core.storage import locate
from mscl_jax.core.task_spec import TaskSpec
from mscl_jax.core.types import PyTree
from mscl_jax.encoders.base import EncoderSource
from mscl_jax.fitting.setup import Setup
from mscl_jax.models.bundle import Bundle
from mscl_jax.models.loading import load_model
from mscl_jax.networks.architectures import Architecture, Single

_logger = logging.getLogger(__name__)


def load_previous(config: Config, method: Method) -> Bundle:
    name, data = config.train.init_from, config.data
    if not isinstance(old := load_model(locate(name)), Bundle):
        raise UserError(
            f"train.init_from needs one neural network, and {name} is of the kind {old.kind!r}. "
            "mscl update takes a model of any kind."
        )
    fitting = [n for n, preset in presets(config).items() if preset.architecture is type(old.model)]
    require(
        method.architecture is type(old.model),
        f"{name} is not built as {config.method} is. Set method to one of: {listed(fitting)}.",
    )
    require(
        old.task.is_multi_label == data.multi_label
        and bool(old.pair_columns) == bool(data.pair_column),
        f"Set data.multi_label and data.pair_column as they were for {name}.",
    )
    require(
        config.train.tuning == Tuning.FULL or old.model.encoder_spec.is_pretrained,
        f"{name} has no transformer, so all of it must learn. Unset train.tuning.",
    )
    require(
        config.train.tuning != Tuning.FROZEN or method.has_one_encoder,
        f"{name} has several encoders, and train.tuning=frozen keeps one. Use lora.",
    )
    return old


def extended(old: Bundle, new: TaskSpec) -> TaskSpec:
    """Known labels and domains keep their places, so their weights do too."""

    def joined(known: tuple[str, ...], found: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(known + found))

    by_case = {label.casefold(): label for label in old.task.labels}
    for label in set(new.labels) - set(old.task.labels):
        require(
            label.casefold() not in by_case,
            f"The model knows {by_case.get(label.casefold())!r}, and the data has {label!r}. "
            "Rename it with data.label_map.",
        )
    domains = (
        joined(old.task.domains, new.domains) if old.model.has_parts_per_domain else new.domains
    )
    return TaskSpec(joined(old.task.labels, new.labels), domains)


def announce(name: str, old: Bundle, task: TaskSpec, labelled: set[str]) -> None:
    added = task.labels[len(old.task.labels) :]
    _logger.info(
        "Going on from %s, with its own encoder and head.%s",
        name, f" New labels: {listed(added)}." * bool(added),
    )  # fmt: skip
    if absent := sorted(set(old.task.labels) - labelled):
        _logger.warning("No training row has %s, so the model may unlearn them.", listed(absent))


def continued(setup: Setup, old: Bundle) -> tuple[Setup, EncoderSource]:
    """The old model's encoder, tokenizer and head take the place of the config's."""
    has_one = isinstance(old.model, Single)
    compacts = setup.config.train.compact_embeddings and has_one
    config = configure(setup.config, {"train.compact_embeddings": compacts})
    config.model = old.model.config
    rest = dict(old.params)
    encoder = rest.pop("encoder") if has_one else None
    spec = dataclasses.replace(old.model.encoder_spec, dropout=config.encoder.dropout)
    source = EncoderSource(
        spec, old.tokenizer, lambda: encoder, load_rest=functools.partial(_grown, rest)
    )
    return dataclasses.replace(setup, config=config), source


def _grown(params: PyTree, model: Architecture) -> PyTree:
    """A new label's or domain's weights start as the mean of the known ones'."""
    shapes = traverse_util.flatten_dict(model.shapes())

    def grow(path: Any, values: np.ndarray) -> np.ndarray:
        return np.pad(
            values, [(0, more) for more in np.subtract(shapes[path].shape, values.shape)], "mean"
        )

    return traverse_util.path_aware_map(grow, params)
