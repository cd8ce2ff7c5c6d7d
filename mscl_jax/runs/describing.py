"""What a run says of its data and devices before it trains."""

import logging

from mscl_jax.config.train import Tuning
from mscl_jax.core.errors import listed
from mscl_jax.core.progress import displayed_by
from mscl_jax.core.storage import Location
from mscl_jax.data.splits import Splits
from mscl_jax.data.summary import summarise
from mscl_jax.data.tokenizers import Tokenizer
from mscl_jax.encoders.base import is_checkpoint
from mscl_jax.fitting.setup import Setup
from mscl_jax.runs import run_folder

_logger = logging.getLogger(__name__)
_MANY_UNKNOWN = 0.05  # English BERT has under 0.001 on English, and over 0.3 on Japanese.
_LEAST_HEAD_RATE = 1e-4


def describe(setup: Setup, tokenizer: Tokenizer, splits: Splits, folder: Location | None) -> None:
    config, mesh = setup.config, setup.mesh
    with displayed_by(setup.observer.row_display):
        summary = summarise(splits, tokenizer)
    if folder:
        run_folder.write_summary(folder, summary)
    setup.observer.describe(summary)
    dtype = config.train.dtype(setup.chip)
    _logger.info("Using %d x %s, in %s.", mesh.size, mesh.devices.flat[0].device_kind, dtype)
    _logger.info(
        "Training on %d texts from %s and validating on %d, in %s.",
        len(splits.train), listed(splits.task.domains), len(splits.validation), folder or "memory",
    )  # fmt: skip
    if config.data.borrow_test_rows and (count := (splits.validation.splits == "test").sum()):
        _logger.warning(
            "As data.borrow_test_rows asks, %d of the sources' test rows select the model.", count
        )
    if idle := setup.idle_devices:
        _logger.warning(
            "%d of the %d devices compute only padding, since train.batch_size is %d. Make it a "
            "multiple of %d and lower train.accumulation_steps to match, or use fewer devices.",
            idle, mesh.size, config.train.batch_size, mesh.size,
        )  # fmt: skip
    for purpose, part in [("training", splits.train), ("validation", splits.validation)]:
        absent = sorted(set(splits.domains) - {*part.domains, *splits.targets.domains})
        if absent and not (config.data.validation_domain or config.data.has_no_labels):
            _logger.warning("The sources %s have no %s texts.", listed(absent), purpose)
    for objective in setup.method.objectives:
        objective.warn_about_data(len(splits.train))
    if unseen := summary["labels_only_in_targets"]:
        _logger.warning(
            "No source trains on the labels %s, so held-out texts with them count as errors.",
            unseen,
        )
    shares = {name: entry["unknown"] for name, entry in summary["domains"].items()}
    strange = [f"{name} ({share:.0%})" for name, share in shares.items() if share > _MANY_UNKNOWN]
    if strange and is_checkpoint(config.encoder):
        _logger.warning(
            "WARNING: %s does not know many of the tokens of %s. Use an encoder for that "
            "language, such as FacebookAI/xlm-roberta-base, or encoder.name=ngrams.",
            config.encoder.name, listed(strange),
        )  # fmt: skip
    is_slow = config.train.tuning != Tuning.FULL and config.train.learning_rate < _LEAST_HEAD_RATE
    if is_slow and config.train.epochs and not config.train.head_cost:
        _logger.warning(
            "train.learning_rate is %g, which suits full tuning. With train.tuning=%s, try %s.",
            config.train.learning_rate, config.train.tuning,
            "1e-3" if config.train.tuning == Tuning.FROZEN else "3e-4",
        )  # fmt: skip
