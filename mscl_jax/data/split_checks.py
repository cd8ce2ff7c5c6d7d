"""Splits on which a run would finish, and select its model on a score that means nothing."""

import logging

from mscl_jax.core.errors import require
from mscl_jax.data.config import DataConfig
from mscl_jax.data.labels import count_names, names_in
from mscl_jax.data.splits import Splits

_logger = logging.getLogger(__name__)
_MOST_NAMED = 10
_TOO_MANY_FOR_CHANCE = 10  # Rows that all have one label.
_MANY_LABELS = 20


def check_splits(splits: Splits, config: DataConfig) -> None:
    require(any(splits.train.weights), "Every training row has the weight 0. Give some more.")
    # Rows that the user has picked may lack any label, and get warnings only.
    is_picked = config.train_fraction < 1 or any(
        [config.train_size, config.validation_size, config.validation_domain]
    )
    trained, validated = (
        set(count_names(splits.train.labels)),
        count_names(splits.validation.labels),
    )
    untrained = sorted(set(splits.task.labels) - trained)
    count, size = sum(validated[name] for name in untrained), len(splits.validation)
    remedy = "Rename them or drop their rows with data.label_map."
    require(
        is_picked or count <= size / 2,
        f"{count} of the {size} validation rows have labels that no training row has: "
        f"{untrained[:_MOST_NAMED]}. Training has {sorted(trained)[:_MOST_NAMED]}. {remedy}",
    )
    if untrained:
        _logger.warning(
            "No training row has the labels %s, so the model cannot learn them. %s",
            _named(untrained), remedy,
        )  # fmt: skip

    # Rows that the data itself holds out keep their split, and others have none.
    is_given = all(splits.validation.splits != "") and all(splits.validation.splits != "train")
    first, *others = set(splits.validation.labels)
    label = f"the label {', '.join(names_in(first))!r}" if first else "no label"
    require(
        is_picked or not is_given or bool(others) or size < _TOO_MANY_FOR_CHANCE,
        f"All {size} rows that would select the model have {label}. If it is "
        "a placeholder, leave their file or split out, and validation comes from the training "
        "rows. If not, add rows with the other labels.",
    )
    if unchecked := sorted(trained - set(validated)):
        _logger.warning(
            "No validation row has the labels %s, so selection ignores how well they are learned. "
            "Add rows that have them.",
            _named(unchecked),
        )
    is_usual = is_picked or config.multi_label
    if not is_usual and len(trained) > max(_MANY_LABELS, len(splits.train) / 2):
        _logger.warning(
            "There are %d labels in %d training rows. Is that the right column? For texts with "
            "several labels, set data.multi_label.",
            len(trained), len(splits.train),
        )  # fmt: skip


def _named(labels: list[str]) -> str:
    others = len(labels) - _MOST_NAMED
    return str(labels[:_MOST_NAMED]) + f" and {others} more" * (others > 0)
