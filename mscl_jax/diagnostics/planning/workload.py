"""How much arithmetic some runs need, from what is on this machine. It downloads nothing."""

from collections.abc import Iterable

from mscl_jax.config.root import Config
from mscl_jax.core import devices
from mscl_jax.core.errors import UserError
from mscl_jax.data.splits import Splits, make_splits
from mscl_jax.encoders import checkpoint_files
from mscl_jax.fitting.fitters import FITTERS
from mscl_jax.fitting.inputs import SharedInputs
from mscl_jax.fitting.setup import Setup
from mscl_jax.fitting.speeds import count_encoders
from mscl_jax.reading.loading import is_at_hand

_SAMPLED_TEXTS = 300
_STEP_PASSES = 3  # A backward pass costs twice what a forward one does.


def operations(configs: Iterable[Config]) -> float | None:
    """None unless every run has a transformer, and its data and tokenizer are at hand."""
    inputs, total, divided = SharedInputs(), 0.0, dict[str, Splits]()
    with checkpoint_files.offline():
        for config in configs:
            try:
                if not is_at_hand(config.data):
                    return None
                if (key := repr(config.data)) not in divided:
                    divided[key] = make_splits(inputs.examples(config), config.data)
                setup, splits = Setup.of(config, devices.data_mesh()), divided[key]
                encoder = inputs.encoder(setup, splits.train)
            except UserError:
                return None
            if not encoder.spec.token_operations:
                return None
            sample = splits.train.texts[:: len(splits.train) // _SAMPLED_TEXTS + 1]
            tokens = encoder.tokenizer.encode(sample).lengths.mean()
            total += encoder.spec.token_operations * tokens * _texts_read(setup, splits)
    return total


def _texts_read(setup: Setup, splits: Splits) -> float:
    train, rows = setup.config.train, len(splits.train)
    tested = len(splits.targets) + len(splits.source_test)
    if FITTERS[setup.method.fitter].is_frozen:
        return rows + len(splits.validation) + tested
    passes = train.max_steps * train.batch_size * train.accumulation_steps or rows * train.epochs
    read = _STEP_PASSES * passes + max(passes / rows, 1) * len(splits.validation) + tested
    return read * count_encoders(setup, splits.train)
