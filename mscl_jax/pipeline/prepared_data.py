"""A run's data: loaded, split, checked and hashed, before any encoder is fetched."""

import dataclasses
from pathlib import Path

from mscl_jax.adaptation.texts import TargetTexts, load_target_texts
from mscl_jax.config.root import Config
from mscl_jax.config.train import SelectionMetric
from mscl_jax.data.examples import Examples
from mscl_jax.data.globs import fixed_folder, is_glob
from mscl_jax.data.labels import count_names
from mscl_jax.data.split_checks import check_splits
from mscl_jax.data.splits import SPLIT_VERSION, Splits, make_splits
from mscl_jax.errors import require
from mscl_jax.inference.bundle import Bundle
from mscl_jax.inference.training_record import TrainingRecord
from mscl_jax.methods import Method
from mscl_jax.pipeline.continuing import extended, load_previous
from mscl_jax.pipeline.inputs import Inputs
from mscl_jax.pipeline.lineage import inherited_record
from mscl_jax.runs.fingerprint import Fingerprint
from mscl_jax.task_spec import TaskSpec
from mscl_jax.tasks.base import Task
from mscl_jax.tasks.choosing import task_for


@dataclasses.dataclass(frozen=True)
class PreparedData:
    splits: Splits  # Its held-out parts have no text that the model will have met.
    with_copies: Splits
    inherited: TrainingRecord  # From the model that it goes on from, and from its teacher.
    target: TargetTexts
    task: Task
    fingerprint: Fingerprint
    previous: Bundle | None = None  # The model that `train.init_from` names.

    @classmethod
    def load(
        cls, config: Config, method: Method, inputs: Inputs, split_version: int = SPLIT_VERSION
    ) -> "PreparedData":
        adaptation, examples = method.adaptation, inputs.examples(config)
        if config.data.has_no_labels:
            return cls._without_labels(config, examples)
        with_copies = make_splits(examples, config.data, bool(adaptation), split_version)
        inherited = inherited_record(config, examples)
        splits = with_copies.unseen(inherited)
        target = load_target_texts(config, with_copies.targets, adaptation)
        task = task_for(splits.task, config.data)
        require(
            bool(task.positive_label)
            or config.train.selection_metric != SelectionMetric.POSITIVE_F1,
            "Selecting on positive_f1 among more than two labels needs data.positive_label.",
        )
        check_splits(splits, config.data)
        require(
            task.positive_label in count_names(splits.validation.labels)
            or config.train.selection_metric != SelectionMetric.POSITIVE_F1,
            f"No validation row has the label {task.positive_label!r}, so its F1 would be 0 at "
            "every step. Add rows that have it, or set another train.selection_metric.",
        )
        previous = load_previous(config, method) if config.train.init_from else None
        if previous:
            names, positive = extended(previous, splits.task), previous.task.positive_label
            task = type(task)(names.labels, names.domains, config.data.positive_label or positive)
        used = examples.in_domains(splits.domains) + target.as_examples()
        fingerprint = Fingerprint.of(config, used, splits.train)
        return cls(splits, with_copies, inherited, target, task, fingerprint, previous)

    @classmethod
    def _without_labels(cls, config: Config, examples: Examples) -> "PreparedData":
        """A cloze's words name the classes. The texts only centre it, and nothing is scored."""
        require(not config.data.target, "Scoring a target needs labels. Unset data.target.")
        domains, none = sorted(set(examples.domains)), Examples.of([])
        names = TaskSpec(tuple(sorted(config.cloze.parsed_words())), tuple(domains))
        splits, target = (
            Splits(names, domains, examples, none, none, none),
            load_target_texts(config, none, ""),
        )
        task, fingerprint = task_for(names, config.data), Fingerprint.of(config, examples, examples)
        return cls(splits, splits, TrainingRecord.of(none), target, task, fingerprint)


def named_files(config: Config) -> list[str]:
    """The paths that a config gives, which another machine would need too."""
    adapt = config.adapt
    data = (
        (fixed_folder(config.data.path) or ".") if is_glob(config.data.path) else config.data.path
    )
    paths = [data, adapt.unlabelled, adapt.parallel, config.cnn.word_vectors]
    paths += [config.train.init_from, config.distil.teacher, config.distil.unlabelled]
    paths += [config.encoder.name] * Path(config.encoder.location).is_dir()
    return list(filter(None, paths))
