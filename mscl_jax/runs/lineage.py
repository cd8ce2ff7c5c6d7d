"""What a run inherits from the model that it goes on from, and from its teacher."""

import logging
from collections.abc import Iterator
from pathlib import Path

from mscl_jax.config.root import Config
from mscl_jax.core.errors import UserError, require
from mscl_jax.core.storage import locate
from mscl_jax.data.config import DataConfig
from mscl_jax.data.examples import Examples
from mscl_jax.data.label_map import parse_label_map
from mscl_jax.data.labels import count_names
from mscl_jax.models.stored import Description, read_description, read_training_record
from mscl_jax.models.training_record import TrainingRecord

_logger = logging.getLogger(__name__)


def inherited_record(config: Config, examples: Examples) -> TrainingRecord:
    """Refuses `examples` that were not read as those models' own table was."""
    records = []
    for name, folder, description in _models(config):
        _check_reading(name, description, config.data, examples)
        records.append(record := read_training_record(folder, description))
        if not record.is_whole:
            _logger.warning(
                "%s has no record of its training texts. Any that are held out here flatter the "
                "scores: use new rows, or train that model again.",
                name,
            )
    return TrainingRecord.joined(records)


def _models(config: Config) -> Iterator[tuple[str, Path, Description]]:
    for name in filter(None, [config.train.init_from, config.distil.teacher]):
        try:
            yield name, *read_description(locate(name))
        except UserError:
            continue  # A finished run needs no teacher, and any other is refused on loading it.


def _check_reading(name: str, description: Description, data: DataConfig, rows: Examples) -> None:
    columns = description.get("text_column", "")
    require(
        bool(data.text_column or data.corpus) or "," not in columns,
        f"{name} reads the columns {columns}. Give --config.data.text_column={columns}.",
    )
    label_map = description.get("reading", {}).get("label_map", "")
    changed = {old for old, new in parse_label_map(label_map).items() if old != new}
    if not data.label_map and (unmapped := sorted(changed & count_names(rows.labels).keys())):
        raise UserError(
            f"{name} was trained with data.label_map={label_map}, and this data has the label "
            f"{unmapped[0]!r}. Give that map again; or if the labels are the model's already, "
            f"give {unmapped[0]}:{unmapped[0]}."
        )
