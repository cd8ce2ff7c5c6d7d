"""What the models that are made of other models share."""

import abc
import dataclasses
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, Self

from mscl_jax.core.hardware import Precision
from mscl_jax.data.texts import Text
from mscl_jax.models.reach import farthest
from mscl_jax.models.stored import StoredModel
from mscl_jax.networks.tasks.base import Task

if TYPE_CHECKING:
    from jax.sharding import Mesh


@dataclasses.dataclass(frozen=True)
class Composite(StoredModel):
    stored_task: Task  # Its parts may have other labels.

    @property
    @abc.abstractmethod
    def parts(self) -> Sequence[StoredModel]: ...

    @abc.abstractmethod
    def _with(self, *parts: Any) -> Self:
        """Each takes the place of the part of its kind."""

    @property
    def task(self) -> Task:
        return self.stored_task

    def with_task(self, task: Task) -> Self:
        return dataclasses.replace(self, stored_task=task)

    def settled_on(self, chunks: Iterable[list[Text]]) -> Self:
        return self._with(*(part.settled_on(chunks) for part in self.parts))

    @property
    def uses_devices(self) -> bool:
        return any(part.uses_devices for part in self.parts)

    @property
    def is_fitted_in_int8(self) -> bool:
        return any(part.is_fitted_in_int8 for part in self.parts)

    def reach(self, text: str) -> tuple[int, int]:
        return farthest(part.reach(text) for part in self.parts)

    def on(self, mesh: "Mesh", precision: Precision = Precision.AUTO) -> Self:
        return self._with(*(part.on(mesh, precision) for part in self.parts))

    def on_host(self) -> Self:
        return self._with(*(part.on_host() for part in self.parts))

    def without_weights(self) -> Self:
        return self._with(*(part.without_weights() for part in self.parts))
