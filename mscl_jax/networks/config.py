"""The settings of what sits on top of the encoders."""

import dataclasses
import enum

from mscl_jax.core import roles
from mscl_jax.core.roles import Trait
from mscl_jax.networks.heads import HEADS, Head


class DomainChoice(enum.StrEnum):
    """Over what `cond` measures entropy when it picks a private encoder."""

    PER_TEXT = enum.auto()
    PER_SET = enum.auto()


class ExpertDomains(enum.StrEnum):
    """What expert k of `moe` trains on."""

    OTHERS = enum.auto()  # Every domain but k, as Tan et al. describe it.
    OWN = enum.auto()  # Domain k alone, as in Wright and Augenstein 2020.


# Hashable, because a model that holds it is a static argument of jitted functions.
@dataclasses.dataclass(slots=True, unsafe_hash=True)
class ModelConfig:
    # The size of z. With 0 the classifier reads the encoder's vector.
    projection_size: int = roles.tuning(256)
    # Or released, huggingface, cloze, entailment, or yours.
    head: str = roles.model("paper", Trait.MAY_DIFFER_IN_A_GAIN)
    domain_choice: DomainChoice = roles.model(
        DomainChoice.PER_TEXT, Trait.OF_A_METHOD, Trait.VARIANT
    )
    expert_domains: ExpertDomains = roles.tuning(ExpertDomains.OTHERS, Trait.OF_A_METHOD)

    @property
    def head_class(self) -> type[Head]:
        return HEADS[self.head]
