"""What a model is fitted to."""

import dataclasses
from typing import Self

from mscl_jax.config.methods import Method
from mscl_jax.config.root import Config
from mscl_jax.config.train import SelectionMetric
from mscl_jax.core.errors import require
from mscl_jax.data.examples import Examples
from mscl_jax.data.labels import count_names
from mscl_jax.data.splits import Splits
from mscl_jax.fitting.adaptation.texts import TargetTexts, load_target_texts
from mscl_jax.fitting.continuing import extended, load_previous
from mscl_jax.models.bundle import Bundle
from mscl_jax.networks.tasks.base import Task
from mscl_jax.networks.tasks.choosing import task_for


@dataclasses.dataclass(frozen=True)
class Material:
    task: Task
    train: Examples
    validation: Examples
    target: TargetTexts  # Only a method that adapts has any.
    previous: Bundle | None  # The model that `train.init_from` names.
    held_out: Examples  # A student learns none of their texts, even without labels.

    @classmethod
    def of(
        cls, config: Config, method: Method, splits: Splits, targets: Examples | None = None
    ) -> Self:
        """A method that adapts may read the training texts of `targets`."""
        task, previous = task_for(splits.task, config.data), None
        if config.train.init_from:
            previous = load_previous(config, method)
            names, positive = extended(previous, splits.task), previous.task.positive_label
            task = type(task)(names.labels, names.domains, config.data.positive_label or positive)
        if config.train.selection_metric == SelectionMetric.POSITIVE_F1:
            require(
                bool(task.positive_label),
                "Selecting on positive_f1 among more than two labels needs data.positive_label.",
            )
            require(
                task.positive_label in count_names(splits.validation.labels),
                f"No validation row has the label {task.positive_label!r}, so its F1 would be 0 "
                "at every step. Add rows that have it, or set another train.selection_metric.",
            )
        target = load_target_texts(config, targets or Examples.of([]), method.adaptation)
        held_out = splits.validation + splits.source_test
        return cls(task, splits.train, splits.validation, target, previous, held_out)
