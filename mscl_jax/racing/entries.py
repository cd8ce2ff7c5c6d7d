"""Where each candidate stands in a race."""

import dataclasses
import enum
from collections.abc import Iterable
from typing import Any

import numpy as np

from mscl_jax.config.loading import configure
from mscl_jax.config.root import Config
from mscl_jax.core.errors import Damaged
from mscl_jax.fitting.speeds import Speed
from mscl_jax.racing.candidates import Candidate, Settings
from mscl_jax.racing.folds import Share


class Standing(enum.StrEnum):
    SKIPPED = enum.auto()
    FAILED = enum.auto()
    DROPPED = enum.auto()
    FINISHED = enum.auto()


@dataclasses.dataclass(eq=False)
class Entry:
    """All but the first two fields are of its largest trial so far."""

    candidate: Candidate
    status: Standing = Standing.SKIPPED
    reason: str = "The race ended before its turn."
    speed: Speed = dataclasses.field(default_factory=lambda: Speed(0.0, 0.0, "auto"))
    settings: Settings = dataclasses.field(default_factory=dict)  # What the race chose for it.
    rows: int = 0
    score: float | None = None
    seconds: float = 0.0  # Of all its runs.
    final_seconds: float = 0.0  # What its run on all the sources should take.
    kept_folds: int = 0  # If there is no such run: how many folds' models answer together instead.
    logits: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros((0, 0)))  # Left out.

    @property
    def name(self) -> str:
        return self.candidate.name

    @property
    def config(self) -> Config:
        return configure(self.candidate.config, self.settings)

    @property
    def shares(self) -> list[Share]:
        """What each of the models that answer for it learns from."""
        return [Share(self.rows, fold) for fold in range(self.kept_folds)] or [Share(self.rows)]

    def mark(self, status: Standing, reason: str = "") -> None:
        self.status, self.reason = status, reason

    def to_json(self) -> dict[str, Any]:
        stored = {k: v for k, v in vars(self).items() if k not in {"candidate", "logits"}}
        return {"name": self.name} | stored | {"speed": dataclasses.asdict(self.speed)}

    def restored(self, stored: dict[str, Any]) -> "Entry":
        """From what `to_json` gave. It has no logits yet."""
        stored = {"kept_folds": 0} | stored  # Version 1 kept none.
        if stored.keys() != self.to_json().keys() or stored["status"] not in list(Standing):
            raise Damaged(f"its entry for {self.name} is not whole")
        fields = {name: value for name, value in stored.items() if name != "name"}
        fields |= {"status": Standing(stored["status"]), "speed": Speed(**stored["speed"])}
        return dataclasses.replace(self, **fields)


def speeds_of(entries: Iterable[Entry]) -> list[Speed]:
    """One for each model that answers for them."""
    return [entry.speed for entry in entries for _ in entry.shares]
