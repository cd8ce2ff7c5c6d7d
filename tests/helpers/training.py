"""A trainer, stepped by hand."""

from pathlib import Path

import jax

from mscl_jax.commands.flags import parse_config
from mscl_jax.core.devices import data_mesh
from mscl_jax.data.splits import make_splits
from mscl_jax.fitting.inputs import Inputs
from mscl_jax.fitting.setup import Setup
from mscl_jax.fitting.training.trainer import Trainer
from mscl_jax.networks.tasks.choosing import task_for
from mscl_jax.reading.loading import load_examples

OWN_OBJECTIVE = Path(__file__).parents[1] / "config_with_own_objective.py"


def as_flags(settings):
    return [f"--config.{name}={value}" for name, value in settings.items()]


def make_trainer(settings, devices=1, config_name="quickstart"):
    config = parse_config(config_name, as_flags(settings))
    splits = make_splits(load_examples(config.data), config.data)
    setup, task = Setup.of(config, data_mesh(devices)), task_for(splits.task, config.data)
    return Trainer(setup, task, splits.train, Inputs().encoder(setup, splits.train))


def run_steps(trainer, steps):
    state, losses = trainer.initial_state(), []
    for step in range(steps):
        state, metrics = trainer.step(state, step)
        losses.append(float(metrics["loss"]))
    return state, losses


def microbatch(trainer, step=0, index=0):
    return jax.tree.map(lambda stacked: stacked[index], trainer.batches[step])


def interrupt_at(monkeypatch, last_step):
    """Makes training stop, as Ctrl-C does, once `last_step` updates have been started."""
    real_step = Trainer.step

    def step(self, state, index):
        if index == last_step:
            raise KeyboardInterrupt
        return real_step(self, state, index)

    monkeypatch.setattr(Trainer, "step", step)
