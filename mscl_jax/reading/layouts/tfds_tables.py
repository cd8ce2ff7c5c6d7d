"""Any TFDS dataset, as a table for each of its splits."""

import functools
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import tensorflow_datasets as tfds
from flax import traverse_util

from mscl_jax.core.errors import UserError, require
from mscl_jax.reading.labelled import Part
from mscl_jax.reading.layouts.file_names import ONLY_DOMAIN, sounds_held_out, split_in_name
from mscl_jax.reading.tables.table import Row, Table, TableOptions

_logger = logging.getLogger(__name__)


def tfds_parts(source: str | Path, options: TableOptions) -> list[Part]:
    """`source` is a prepared dataset's folder, or names such as `glue/sst2` separated by commas."""
    names = [source] if isinstance(source, Path) else source.split(",")
    return [
        part
        for name in names
        for part in _parts(name, str(name) if len(names) > 1 else ONLY_DOMAIN, options)
    ]


def _parts(name: str | Path, domain: str, options: TableOptions) -> Iterator[Part]:
    require(isinstance(name, Path) or ":" not in name, f"{name} would run code from the network.")
    try:
        if isinstance(name, Path):
            builder = tfds.builder_from_directory(name)
        else:
            builder = tfds.builder(name, file_format="array_record", try_gcs=False)
            settings = tfds.download.DownloadConfig(try_download_gcs=False)
            builder.download_and_prepare(download_config=settings)
        sources = builder.as_data_source()
    except Exception as error:  # A builder may raise anything.
        raise UserError(
            f"TFDS could not prepare {name}: {str(error).strip().splitlines()[0]} Some builders "
            "need TensorFlow to unpack: build the dataset elsewhere with "
            "--file_format=array_record, and give its folder as data.path."
        ) from error

    features = _leaves(builder.info.features)
    for split, records in sources.items():
        rows = functools.partial(_rows, f"{name} {split}", records, features, options)
        table = Table(f"{name}, split {split}", list(features), rows, options, "record")
        if not (purpose := split_in_name(split)[0] or "test" * sounds_held_out(split)):
            _logger.warning("Training on the split %r of %s.", split, name)
        yield table, domain, purpose


def _leaves(features: Any) -> dict[str, Any]:
    def nested(feature: Any) -> Any:
        is_group = isinstance(feature, tfds.features.FeaturesDict)
        return {name: nested(inner) for name, inner in feature.items()} if is_group else feature

    return traverse_util.flatten_dict(nested(features), sep="/")


def _rows(
    name: str, records: Any, features: dict[str, Any], options: TableOptions
) -> Iterator[Row]:
    labels, unlabelled = options.candidates("label", list(features)), 0
    for number, record in enumerate(records, 1):
        flat = traverse_util.flatten_dict(record, sep="/")
        cells = [_cell(feature, flat[key]) for key, feature in features.items()]
        if any(cells[at] is None for at in labels):
            unlabelled += 1
        else:
            yield number, cells
    if unlabelled:
        _logger.warning("Leaving out the %d records of %s that have no label.", unlabelled, name)


def _cell(feature: Any, value: Any) -> Any:
    if isinstance(feature, tfds.features.ClassLabel):
        return feature.int2str(int(value)) if value >= 0 else None  # TFDS marks none with -1.
    return value.tolist() if hasattr(value, "tolist") else value
