"""Which encoder a run uses."""

import dataclasses
import enum
from pathlib import Path
from typing import NamedTuple

from mscl_jax import roles
from mscl_jax.data.config import comma_separated
from mscl_jax.errors import require
from mscl_jax.roles import Trait


class Pooling(enum.StrEnum):
    """How a transformer's token states become the text's vector."""

    FIRST = enum.auto()
    MEAN = enum.auto()


class Checkpoint(NamedTuple):
    name: str  # On the hub, or a folder.
    revision: str = ""


@dataclasses.dataclass(slots=True)
class EncoderConfig:
    # Or a folder, byte_cnn or word_cnn.
    name: str = roles.model("distilbert/distilbert-base-uncased")
    max_length: int = roles.tuning(180)  # In tokens, special ones included; in bytes for byte_cnn.
    # Of a text that is too long, so many of those come from its end.
    tail_length: int = roles.tuning(0)
    # Everywhere in the model, the head included.
    dropout: float = roles.tuning(0.1, within=roles.BELOW_ONE)
    pooling: Pooling = roles.tuning(Pooling.FIRST)
    revision: str = roles.model("", Trait.VARIANT)  # Of a hub model: a branch, a tag or a commit.

    @property
    def location(self) -> str:
        """Of a checkpoint: its hub name, or its folder."""
        return str(Path(self.name).expanduser())

    @property
    def checkpoint(self) -> Checkpoint:
        return Checkpoint(self.location, self.revision)

    def validate(self) -> None:
        require(bool(self.name), "encoder.name is empty. Give a hub name or a folder.")
        require(self.max_length >= 3, f"encoder.max_length must be 3 or more: {self.max_length}.")
        require(
            0 <= self.tail_length < self.max_length,
            "encoder.tail_length must be from 0 to encoder.max_length - 1.",
        )


class Case(enum.StrEnum):
    AUTO = enum.auto()  # Words are folded to lower case, and bytes are not.
    FOLD = enum.auto()
    KEEP = enum.auto()


@dataclasses.dataclass(slots=True)
class CnnConfig:
    embedding_size: int = roles.tuning(300, within=roles.POSITIVE)
    # Separated by commas. By default 2,4,8,16,32 for bytes and 3,4,5 for words.
    widths: str = roles.tuning("")
    filters: int = roles.tuning(128, within=roles.POSITIVE)  # For each width.
    double_baseline: bool = roles.tuning(True)  # Twice the filters for a method with one encoder.
    # The most frequent words of the training texts.
    vocab_size: int = roles.tuning(20_000, within=roles.POSITIVE)
    word_vectors: str = roles.tuning("")  # A text file of pretrained vectors.
    case: Case = roles.tuning(Case.AUTO)

    def validate(self) -> None:
        require(
            all(width.isdecimal() and int(width) > 0 for width in comma_separated(self.widths)),
            f"cnn.widths must be whole numbers above 0, such as 3,4,5, not {self.widths!r}.",
        )

    def parsed_widths(self) -> tuple[int, ...]:
        return tuple(sorted({int(width) for width in comma_separated(self.widths)}))
