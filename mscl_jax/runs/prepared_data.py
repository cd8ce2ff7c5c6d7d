"""A run's data: loaded, split, checked and hashed, before any encoder is fetched."""

import dataclasses
from pathlib import Path
from typing import Self

from mscl_jax.config.methods import Method
from mscl_jax.config.root import Config
from mscl_jax.core.errors import require
from mscl_jax.data.examples import Examples
from mscl_jax.data.split_checks import check_splits
from mscl_jax.data.splits import SPLIT_VERSION, Splits, make_splits
from mscl_jax.fitting.inputs import Inputs
from mscl_jax.fitting.material import Material
from mscl_jax.models.training_record import TrainingRecord
from mscl_jax.reading.layouts.globs import fixed_folder, is_glob
from mscl_jax.runs.fingerprint import Fingerprint
from mscl_jax.runs.lineage import inherited_record


@dataclasses.dataclass(frozen=True)
class PreparedData:
    splits: Splits  # Its held-out parts have no text that the model will have met.
    with_copies: Splits
    inherited: TrainingRecord  # From the model that it goes on from, and from its teacher.
    material: Material
    fingerprint: Fingerprint

    @classmethod
    def load(
        cls, config: Config, method: Method, inputs: Inputs, split_version: int = SPLIT_VERSION
    ) -> Self:
        examples, none = inputs.examples(config), Examples.of([])
        if config.data.has_no_labels:
            # The head's words name the classes, and nothing is scored.
            assert config.wording
            require(not config.data.target, "Scoring a target needs labels. Unset data.target.")
            splits = with_copies = Splits.of(examples, none, config.wording.parsed_words())
            inherited = TrainingRecord.of(none)
        else:
            with_copies = make_splits(examples, config.data, bool(method.adaptation), split_version)
            inherited = inherited_record(config, examples)
            check_splits(splits := with_copies.unseen(inherited), config.data)
        material = Material.of(config, method, splits, with_copies.targets)
        config.entailment.check_labels(material.task.labels)
        used = examples.in_domains(splits.domains) + material.target.as_examples()
        fingerprint = Fingerprint.of(config, used, splits.train)
        return cls(splits, with_copies, inherited, material, fingerprint)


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
