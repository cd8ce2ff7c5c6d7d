"""All that prediction, evaluation and calibration know of a model."""

import dataclasses
from collections.abc import Iterable
from typing import Protocol

import numpy as np

from mscl_jax.data.texts import Text
from mscl_jax.networks.tasks.base import Task


@dataclasses.dataclass(frozen=True)
class Predicted:
    log_probabilities: np.ndarray  # [texts, classes], calibrated
    features: np.ndarray  # [texts, features]
    # A model that picks among its parts also gives what each rule, and each part, would say.
    by_rule: dict[str, np.ndarray] = dataclasses.field(default_factory=dict)
    by_part: dict[str, np.ndarray] = dataclasses.field(default_factory=dict)


class Predictor(Protocol):
    @property
    def task(self) -> Task: ...

    def predict(self, texts: Iterable[Text], sets: Iterable[np.ndarray] = ()) -> Predicted:
        """For one text or more. They are one set, unless `sets` lists each set's rows."""

    def settled_on(self, chunks: Iterable[list[Text]]) -> "Predictor":
        """One that predicts these chunks, one by one, as this would predict them all at once.

        It may go through `chunks` more than once.
        """
