"""The settings of what sits on top of the encoders."""

import dataclasses
import enum

from mscl_jax.errors import require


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


# Hashable, because a model that holds it is a static argument of jitted functions.
@dataclasses.dataclass(slots=True, unsafe_hash=True)
class ModelConfig:
    projection_size: int = 256  # The size of z. With 0 the classifier reads the encoder's vector.
    head: Head = Head.PAPER
    domain_choice: DomainChoice = DomainChoice.PER_TEXT
    expert_domains: ExpertDomains = ExpertDomains.OTHERS

    def validate(self) -> None:
        require(self.projection_size >= 0, "model.projection_size must not be negative.")
