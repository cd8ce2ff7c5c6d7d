"""Trains an existing model further, on batches that hold unlabelled texts."""

import copy
import dataclasses
import logging

import numpy as np

from mscl_jax.config.root import Config
from mscl_jax.core.storage import Location
from mscl_jax.core.types import Unlabelled
from mscl_jax.data.examples import Examples
from mscl_jax.fitting.adaptation.texts import TargetTexts
from mscl_jax.fitting.fitted import Fitted, fit_model
from mscl_jax.fitting.training.trainer import Continuation, Trainer
from mscl_jax.models.bundle import Bundle
from mscl_jax.objectives.base import Objective
from mscl_jax.objectives.unlabelled import PoolAdversary

_logger = logging.getLogger(__name__)


def stage_folder(folder: Location | None, name: str) -> Location | None:
    """For the logs and checkpoints of the stages before the last."""
    return folder and folder / "stages" / name


@dataclasses.dataclass(frozen=True)
class Stage:
    name: str
    pools: list[np.ndarray]  # Of unlabelled texts. Each takes a share of every batch.
    objectives: tuple[Objective, ...]  # Beside the method's own.
    is_last: bool = True
    soft_labels: np.ndarray | None = None  # For the pools' texts in turn; zeros for no label.
    features: np.ndarray | None = None
    validation: Examples | None = None  # If set, the stage uses no source text at all.


@dataclasses.dataclass
class Stages:
    """Each stage has a folder and resumes in it, so a rerun passes quickly over finished ones."""

    first: Trainer  # Of the source-only start.
    train: Examples
    validation: Examples
    target: TargetTexts
    folder: Location | None
    count: int = 0

    @property
    def config(self) -> Config:
        return self.first.setup.config

    def adversary(self, pools: int) -> PoolAdversary:
        domain = self.config.domain
        return PoolAdversary(domain.adversarial_weight, domain.reversal_warmup, pools)

    def run(self, stage: Stage, start: Bundle) -> Fitted[Bundle]:
        self.count += 1
        task, texts = start.task, np.concatenate(stage.pools)
        no_labels = np.zeros((len(texts), len(task.labels)), np.float32)
        rows = Unlabelled(
            mask=np.ones(len(texts), bool),
            pools=np.arange(len(stage.pools), dtype=np.int32).repeat([*map(len, stage.pools)]),
            soft_labels=no_labels if stage.soft_labels is None else stage.soft_labels,
            features=stage.features,
        )
        continuation, first = Continuation(start.params, texts, rows), self.first.setup
        method = dataclasses.replace(
            first.method, objectives=first.method.objectives + stage.objectives
        )
        setup = dataclasses.replace(first, config=self._next_config(), method=method)
        sources = self.train if stage.validation is None else Examples.of([])
        trainer = Trainer(setup, task, sources, self.first.encoder, continuation)
        _logger.info("Stage %s, with %d unlabelled texts.", stage.name, len(texts))
        folder = self.folder if stage.is_last else stage_folder(self.folder, stage.name)
        return fit_model(trainer, stage.validation or self.validation, folder)

    def _next_config(self) -> Config:
        config = copy.deepcopy(self.config)
        # Or every stage would draw the same batches and dropout masks.
        config.seed = int(np.random.SeedSequence([config.seed, self.count]).generate_state(1)[0])
        config.train = dataclasses.replace(
            config.train, epochs=config.adapt.epochs, max_steps=0, probe_fraction=0.0
        )
        return config
