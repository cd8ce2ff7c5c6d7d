"""A run's data: loaded, split, checked and hashed, before any encoder is fetched."""

import dataclasses

from mscl_jax.adaptation.texts import TargetTexts, load_target_texts
from mscl_jax.config import Config
from mscl_jax.data.splits import Splits, make_splits
from mscl_jax.errors import require
from mscl_jax.inference.metrics import choose_positive_label
from mscl_jax.methods import resolve_method
from mscl_jax.train_config import SelectionMetric
from mscl_jax.training.fingerprint import Fingerprint
from mscl_jax.training.inputs import Inputs


@dataclasses.dataclass(frozen=True)
class PreparedData:
    splits: Splits
    target: TargetTexts
    positive_label: str | None
    fingerprint: Fingerprint

    @classmethod
    def load(cls, config: Config, inputs: Inputs) -> "PreparedData":
        adaptation, examples = resolve_method(config).adaptation, inputs.examples(config)
        splits = make_splits(examples, config.data, bool(adaptation))
        target = load_target_texts(config, splits.targets, adaptation)
        positive_label = choose_positive_label(splits.task, config.data.positive_label)
        require(
            bool(positive_label) or config.train.selection_metric != SelectionMetric.POSITIVE_F1,
            "Selecting on positive_f1 among more than two labels needs data.positive_label.",
        )
        used = examples.in_domains(splits.domains) + target.as_examples()
        return cls(splits, target, positive_label, Fingerprint.of(config, used, splits.train))


def named_files(config: Config) -> list[str]:
    """The paths that a config gives for its data, which another machine would need too."""
    adapt = config.adapt
    paths = [config.data.path, adapt.unlabelled, adapt.parallel, config.cnn.word_vectors]
    return list(filter(None, paths))
