"""Warns of a run that finished and yet failed: it diverged, or it learned nothing."""

import logging

import jax
import numpy as np

from mscl_jax.config.root import Config
from mscl_jax.data.splits import Splits
from mscl_jax.fitting.results import Results
from mscl_jax.networks.tasks.base import Task, metric_of

_logger = logging.getLogger(__name__)
_DIVERGED = 1.5  # Times the loss of a model that knows nothing.


def warn_of_failure(
    config: Config, task: Task, splits: Splits, results: Results, last: dict[str, float]
) -> None:
    """`last` is what was logged for the last step."""
    labels, metric = splits.validation.labels, config.selection_metric
    constant = np.tile(task.commonest_logits(splits.train.labels), (len(labels), 1))
    majority = metric_of(task.score(labels, task.log_probabilities(constant)), metric)
    selected = metric_of(results["validation"], metric)
    no_opinion = np.zeros_like(constant[:1])
    ignorant = jax.jit(task.row_losses)(no_opinion, task.encode(labels[:1]), None).item()

    has_collapsed = last.get(f"validation/{metric}", selected) <= majority < selected
    if last.get("loss/cross_entropy", 0) > _DIVERGED * ignorant or has_collapsed:
        _logger.warning(
            "WARNING: training diverged: it ended no better than guessing. The model is that of "
            "step %d. Lower train.learning_rate or the loss weights, and train in a new folder.",
            results["selected_step"],
        )
    if selected <= majority:
        _logger.warning(
            "WARNING: the model is no better than always answering the majority class: its "
            "validation %s is %.1f%%, against %.1f%%. Check the text and label columns, train for "
            "longer, or change train.learning_rate.",
            metric, 100 * selected, 100 * majority,
        )  # fmt: skip
