"""Checks a run as far as that needs no weights, and estimates its time on this machine."""

import numpy as np

from mscl_jax.config.train import Tuning
from mscl_jax.data.labels import count_names
from mscl_jax.pipeline.continuing import continued
from mscl_jax.pipeline.inputs import Inputs
from mscl_jax.pipeline.prepared_data import PreparedData
from mscl_jax.planning import speeds
from mscl_jax.training.setup import Setup


def estimate_run(setup: Setup, data: PreparedData) -> float:
    """In seconds."""
    splits, train = data.splits, setup.config.train
    setup.method.check(data.task, train.batch_size)
    if data.previous:
        labels = set(count_names(splits.train.labels))
        setup, encoder = continued(setup, data.previous, data.task, labels)
    else:
        encoder = Inputs().encoder(setup, splits.train)
    shuffled = splits.train[np.random.default_rng(0).permutation(len(splits.train))]
    speed, rows = speeds.measure(setup, encoder, shuffled), len(splits.train)

    each_epoch = -(-rows // (train.batch_size * train.accumulation_steps))
    validations = -(
        -(train.max_steps or train.epochs * each_epoch) // (train.eval_every or each_epoch)
    )
    read = len(splits.targets) + len(splits.source_test)
    if train.tuning == Tuning.FROZEN:
        read += rows + len(splits.validation)
    else:
        read += max(validations, 1) * len(splits.validation)
    fitting = speeds.run_seconds(setup, speed, rows, len(data.task.labels))
    return fitting + speeds.reading_seconds(speed, read, is_fastest=False)
