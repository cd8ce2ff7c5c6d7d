"""The names that a model's outputs stand for."""

import dataclasses
from typing import ClassVar

from mscl_jax.core.errors import require


@dataclasses.dataclass(frozen=True)
class TaskSpec:
    """The classes and source domains. A label or domain id is an index into these."""

    labels: tuple[str, ...]
    domains: tuple[str, ...]
    # If so, a batch's labels are [batch, classes]: 1, 0, or -1 where the data does not say.
    is_multi_label: ClassVar[bool] = False

    def require_single_label(self, user: str, remedy: str) -> None:
        require(not self.is_multi_label, f"{user} needs one label for each text. {remedy}")

    def require_several_domains(self, user: str) -> None:
        require(
            len(self.domains) > 1,
            f"{user} needs two source domains or more, and the only one is {self.domains[0]!r}. "
            "Add a source, or use a method that ignores domains, such as erm or scl_memory.",
        )
