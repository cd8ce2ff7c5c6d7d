"""Loads again the data that a finished run was trained on."""

from mscl_jax.config.methods import adapts
from mscl_jax.core.errors import require
from mscl_jax.data.config import DataConfig
from mscl_jax.data.examples import Examples
from mscl_jax.data.splits import Splits, make_splits
from mscl_jax.fitting.adaptation.texts import UNLABELLED
from mscl_jax.reading.loading import load_examples
from mscl_jax.studies.sweeps.records import RunRecord


def load_run_data(record: RunRecord, moved_to: str) -> tuple[Examples, Splits]:
    """The rows of the run's domains, and its splits of them as they were made."""
    stored = {k.removeprefix("data."): v for k, v in record.settings.items() if k[:5] == "data."}
    config = DataConfig(**stored)
    config.path = moved_to or config.path
    examples = load_examples(config)
    splits = make_splits(
        examples, config, adapts(record.settings["method"]), record.rules.split_version
    )
    used = examples.in_domains(splits.domains)
    hashes = {name: digest for name, digest in record.data_hashes.items() if name != UNLABELLED}
    require(
        {name: part.digest() for name, part in used.by_domain().items()} == hashes,
        f"The data is not what run {record.name} was trained on. Give that as --data.",
    )
    return used, splits
