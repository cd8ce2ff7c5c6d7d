"""Which encoder a run uses."""

import dataclasses
import enum
from pathlib import Path
from typing import NamedTuple

from mscl_jax.core import roles
from mscl_jax.core.errors import require
from mscl_jax.core.roles import Trait
from mscl_jax.data.config import comma_separated


class Pooling(enum.StrEnum):
    """How a transformer's token states become the text's vector."""

    FIRST = enum.auto()
    MEAN = enum.auto()
    OWN = enum.auto()  # A sentence-transformers model's, with the prefix that it expects.


class Checkpoint(NamedTuple):
    name: str  # On the hub, or a folder.
    revision: str = ""


@dataclasses.dataclass(slots=True)
class EncoderConfig:
    # Or a folder, byte_cnn, word_cnn or ngrams.
    name: str = roles.model("distilbert/distilbert-base-uncased")
    max_length: int = roles.tuning(180)  # In tokens, special ones included; in bytes for byte_cnn.
    # Of a text that is too long, so many of those come from its end.
    tail_length: int = roles.tuning(0)
    # Everywhere in the model, the head included.
    dropout: float = roles.tuning(0.1, within=roles.BELOW_ONE)
    pooling: Pooling = roles.tuning(Pooling.FIRST)
    revision: str = roles.model("", Trait.VARIANT)  # Of a hub model: a branch, a tag or a commit.
    prefix: str = roles.tuning("")  # Put before every text.
    # A longer text is read in up to so many pieces of `max_length`, whose vectors are averaged.
    windows: int = roles.tuning(1, within=roles.POSITIVE)
    # If set, a text's vector is read from this layer, and those above it are left out.
    layer: int = roles.tuning(0)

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
        _sizes("cnn.widths", self.widths)

    def parsed_widths(self) -> tuple[int, ...]:
        return _sizes("cnn.widths", self.widths)


def _sizes(field: str, setting: str) -> tuple[int, ...]:
    require(
        all(size.isdecimal() and int(size) > 0 for size in comma_separated(setting)),
        f"{field} must be whole numbers above 0, such as 3,4,5, not {setting!r}.",
    )
    return tuple(sorted({int(size) for size in comma_separated(setting)}))


class NgramTraining(enum.StrEnum):
    GRADIENT = enum.auto()  # An embedding for each n-gram, under any method.
    COUNTING = enum.auto()  # Naive Bayes.
    SVM = enum.auto()  # A linear support vector machine on TF-IDF weights.


@dataclasses.dataclass(slots=True)
class NgramConfig:
    training: NgramTraining = roles.model(NgramTraining.GRADIENT, Trait.VARIANT)
    characters: str = roles.tuning("2,3,4")  # The lengths of the runs of characters.
    words: str = roles.tuning("1,2")  # And of words.
    buckets: int = roles.tuning(
        2**18, within=roles.Range("from 2 to 2**24", lambda n: 1 < n <= 2**24)
    )
    # Of a longer text, half of these come from each end.
    max_characters: int = roles.tuning(4000, within=roles.Range("2 or more", lambda n: n > 1))
    embedding_size: int = roles.tuning(32, within=roles.POSITIVE)
    smoothing: float = roles.tuning(0.1, within=roles.POSITIVE)  # Added to every count.
    cost: float = roles.tuning(0.5, within=roles.POSITIVE)  # The machine's C: more fits closer.

    def validate(self) -> None:
        lengths = [length for kind in self.parsed_lengths() for length in kind]
        require(bool(lengths), "ngrams.characters and ngrams.words are both empty. Set one.")
        require(max(lengths) <= 16, "ngrams.characters and ngrams.words go up to 16.")

    def parsed_lengths(self) -> tuple[tuple[int, ...], tuple[int, ...]]:
        return _sizes("ngrams.characters", self.characters), _sizes("ngrams.words", self.words)
