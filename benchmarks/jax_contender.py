"""The product's own train step, as a contender."""

import sys

import jax

from mscl_jax.commands.flags import parse_config
from mscl_jax.core.devices import data_mesh
from mscl_jax.core.process import configure_process
from mscl_jax.data.splits import make_splits
from mscl_jax.fitting.inputs import Inputs
from mscl_jax.fitting.setup import Setup
from mscl_jax.fitting.training.trainer import Trainer
from mscl_jax.networks.tasks.single_label import SingleLabel
from mscl_jax.reading.loading import load_examples


def make_trainer(config_name: str, overrides: list[str]) -> Trainer:
    config = parse_config(config_name, overrides)
    splits = make_splits(load_examples(config.data), config.data)
    setup, task = Setup.of(config, data_mesh()), SingleLabel.of(splits.task)
    return Trainer(setup, task, splits.train, Inputs().encoder(setup, splits.train))


class JaxContender:
    def __init__(self, config_name: str, overrides: list[str], steps: int) -> None:
        # transformers imports PyTorch wherever it is installed; the product's install has none.
        sys.modules["torch"] = None  # type: ignore[assignment]
        configure_process()
        jax.config.update("jax_enable_compilation_cache", False)  # Compiling is timed.
        self.trainer, self.steps = make_trainer(config_name, overrides), steps
        self.state = self.trainer.initial_state()

    def warm_up(self) -> int:
        """Compiles every shape that the timed steps use."""
        tokens = [self.trainer.batches[step].tokens for step in range(self.steps)]
        shapes = {(t.ids.shape, t.width): step for step, t in enumerate(tokens)}
        for step in shapes.values():
            self.step(step)
        return len(shapes)

    def peak_device_bytes(self) -> int:
        return (jax.devices()[0].memory_stats() or {}).get("peak_bytes_in_use", 0)

    def step(self, index: int) -> None:
        self.state, _ = jax.block_until_ready(self.trainer.step(self.state, index))
