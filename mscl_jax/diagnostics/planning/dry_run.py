"""Checks a run as far as that needs no weights, and estimates its time on this machine."""

import numpy as np

from mscl_jax.fitting import speeds
from mscl_jax.fitting.fit import starting
from mscl_jax.fitting.fitters import FITTERS
from mscl_jax.fitting.inputs import Inputs
from mscl_jax.fitting.setup import Setup
from mscl_jax.runs.prepared_data import PreparedData


def estimate_run(setup: Setup, data: PreparedData) -> float:
    """In seconds."""
    splits, train, task = data.splits, setup.config.train, data.material.task
    fitter = FITTERS[setup.method.fitter]
    setup, start = starting(setup, data.material)
    encoder = start or Inputs().encoder(setup, splits.train)
    shuffled = splits.train[np.random.default_rng(0).permutation(len(splits.train))]
    speed, rows = speeds.measure(setup, encoder, shuffled), len(splits.train)

    each_epoch = -(-rows // (train.batch_size * train.accumulation_steps))
    validations = -(
        -(train.max_steps or train.epochs * each_epoch) // (train.eval_every or each_epoch)
    )
    read = len(splits.targets) + len(splits.source_test)
    if fitter.is_frozen:
        read += rows + len(splits.validation)
    else:
        read += max(validations, 1) * len(splits.validation)
    fitting = fitter.seconds(setup, speed, rows, len(task.labels)) + fitter.compiling_seconds(speed)
    return fitting + speeds.reading_seconds(speed, read, is_fastest=False)
