"""The settings of what sits on top of the encoders."""

import dataclasses
import enum

from mscl_jax import roles
from mscl_jax.roles import Trait


class DomainChoice(enum.StrEnum):
    """Over what `cond` measures entropy when it picks a private encoder."""

    PER_TEXT = enum.auto()
    PER_SET = enum.auto()


class ExpertDomains(enum.StrEnum):
    """What expert k of `moe` trains on."""

    OTHERS = enum.auto()  # Every domain but k, as Tan et al. describe it.
    OWN = enum.auto()  # Domain k alone, as in Wright and Augenstein 2020.


class Head(enum.StrEnum):
    """How the encoder's vector becomes z, and z the logits."""

    PAPER = enum.auto()  # Dense, tanh and layer norm, as Tan et al. print it.
    RELEASED = enum.auto()  # As in their code: z has length 1, and the classifier reads tanh(z).
    HUGGINGFACE = enum.auto()  # As in transformers' classifiers: tanh, or DistilBERT's ReLU.
    CLOZE = enum.auto()  # The encoder's own scores for words that would fill a gap.


# Hashable, because a model that holds it is a static argument of jitted functions.
@dataclasses.dataclass(slots=True, unsafe_hash=True)
class ModelConfig:
    # The size of z. With 0 the classifier reads the encoder's vector.
    projection_size: int = roles.tuning(256)
    head: Head = roles.model(Head.PAPER, Trait.LOOSE)
    domain_choice: DomainChoice = roles.model(DomainChoice.PER_TEXT, Trait.OWN, Trait.VARIANT)
    expert_domains: ExpertDomains = roles.tuning(ExpertDomains.OTHERS, Trait.OWN)
